"""The part of a rule set that speaks of one tool. Working it out once keeps verdicts independent of the rule count."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Rule, Server
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.words import DECISIONS, STATES, DecisionType, State

Named = tuple[tuple[str, Rule], ...]
"""Rules, each with the key that it stands under."""


@dataclass(frozen=True, slots=True)
class Profile:
    """All that is needed to judge calls of one tool."""

    tool: ToolInfo
    exact: Named
    patterns: Named
    policies: tuple[Policy, ...]
    state: State
    """The state before any condition."""
    reason: str
    read_only: bool
    named: bool
    """Whether anything but the gate's default speaks of it."""
    conditional: bool
    """Whether the verdict can depend on the arguments."""
    description: str | None
    decisions: tuple[DecisionType, ...]
    remember: bool
    secret: frozenset[str]
    enforced: bool
    """Whether an enforced policy names it."""

    @property
    def always_runs(self) -> bool:
        return self.state == "allow" and not self.conditional and not self.enforced


class Profiles:
    """The profiles of one rule set, made on demand."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        patterns = {key: rule for key, rule in rules.tools.items() if is_pattern(key)}
        # Bounded, because a model can make names up.
        self.of = lru_cache(maxsize=16384)(partial(_profile, rules, patterns))


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def strictest(states: Iterable[tuple[State, str]]) -> tuple[State, str] | None:
    return max(states, key=lambda found: STATES.index(found[0]), default=None)


def allowed_decisions(limits: Iterable[Iterable[DecisionType]]) -> tuple[DecisionType, ...]:
    """The decisions that every limit permits, and always `reject`."""
    common = set(DECISIONS).intersection(*limits) | {"reject"}
    return tuple(decision for decision in DECISIONS if decision in common)


def _matching(rules: Mapping[str, Rule], name: str) -> Named:
    return tuple((key, rule) for key, rule in rules.items() if is_pattern(key) and fnmatchcase(name, key))


def _profile(rules: Rules, gate_patterns: Mapping[str, Rule], tool: ToolInfo) -> Profile:
    server = rules.servers.get(tool.server or "")
    exact: Named = ((tool.name, rules.tools[tool.name]),) if tool.name in rules.tools else ()
    patterns = _matching(gate_patterns, tool.name)
    if server:
        names = dict.fromkeys((tool.name_on_server or tool.name, tool.name))
        exact += tuple((name, server.tools[name]) for name in names if name in server.tools)
        # A pattern written with the prefix counts only if it restricts: `get*` must not allow all of server `getmail`.
        restricting = {key: rule for key, rule in _matching(server.tools, tool.name) if not rule.loosens}
        patterns += tuple((dict(_matching(server.tools, tool.name_on_server or tool.name)) | restricting).items())
    own = [rule for _, rule in exact + patterns]
    policies = tuple(
        policy
        for policy in rules.own_policies
        if policy.enforcement != "disabled" and any(fnmatchcase(tool.name, name) for name in policy.tools)
    )
    declared = ([r.effect for _, r in exact], [r.effect for _, r in patterns], [tool.effect])
    effects = next(filter(None, (set(filter(None, tier)) for tier in declared)), None)
    read_only = effects == {"read"} if effects else bool(tool.read_only_hint and server and server.trusted)
    state, reason = _state(rules, server, tool, (exact, patterns), read_only)
    return Profile(
        tool=tool,
        exact=exact,
        patterns=patterns,
        policies=policies,
        state=state,
        reason=reason,
        read_only=read_only,
        enforced=any(policy.enforcement == "enforce" for policy in policies),
        named=bool(own or policies or server),
        conditional=any(r.allow_if or r.ask_if or r.deny_if for r in own) or any(p.when for p in policies),
        description=next((rule.description for rule in own if rule.description), None),
        decisions=allowed_decisions(rule.decisions for rule in own),
        remember=all(rule.remember for rule in own),
        secret=tool.secret.union(*(rule.secret for rule in own)),
    )


def state_of(key: str, rule: Rule) -> tuple[State, str] | None:
    return (rule.state, f"the rule for {key!r} says {rule.state}") if rule.state else None


def _state(
    rules: Rules, server: Server | None, tool: ToolInfo, tiers: Iterable[Named], read_only: bool
) -> tuple[State, str]:
    if server and not server.enabled:
        return "disabled", f"server {tool.server!r} is disabled"
    for tier in tiers:
        if found := strictest(filter(None, (state_of(key, rule) for key, rule in tier))):
            return found
    if server and server.default:
        return server.default, f"the default of server {tool.server!r} is {server.default}"
    if read_only:
        return "allow", "it is declared read-only"
    return rules.default, f"no rule sets its state, and the gate's default is {rules.default}"
