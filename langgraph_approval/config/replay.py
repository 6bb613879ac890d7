"""Recorded calls, judged again under other rules."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from langgraph_approval.config.cel import arguments_in
from langgraph_approval.config.document import Document
from langgraph_approval.config.review import conditions
from langgraph_approval.gate.tools import Spec
from langgraph_approval.ledger.events import Event
from langgraph_approval.rules.arguments import ArgumentError
from langgraph_approval.rules.call import Call, ToolInfo
from langgraph_approval.rules.profile import Profile, Profiles
from langgraph_approval.rules.secrets import MASK
from langgraph_approval.rules.text import as_json
from langgraph_approval.rules.verdict import Verdict, judge

EXAMPLES = 3
_KEPT_WHOLE = 200
"""An event never cuts a text that is shorter than this."""


@dataclass(slots=True)
class Difference:
    """The calls of one tool that would change in the same way."""

    agent: str | None
    tool: str
    before: str
    after: str
    uncertain: str | None
    """Why the record is not enough to tell. Such calls are listed even if they seem unchanged."""
    calls: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Replay:
    calls: int = 0
    changed: int = 0
    uncertain: int = 0
    asked_before: int = 0
    asked_after: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """Calls by each agent that the rules do not list."""
    differences: list[Difference] = field(default_factory=list)


def replay(document: Document, events: Iterable[Event], specs: Iterable[Spec] = ()) -> Replay:
    """`specs` are the real tools, which turn recorded text back into values such as decimals and dates."""
    result, tools = Replay(), {spec.info.name: spec for spec in specs}
    groups: dict[tuple[Any, ...], Difference] = {}
    profiles_of = cache(lambda agent: Profiles(document.rules_for(agent)))
    for event in events:
        if event.action is None:
            continue
        if document.agents and event.agent not in document.agents:
            result.skipped[event.agent or "(unnamed)"] += 1
            continue
        verdict, doubt = _judge_again(profiles_of(event.agent), event, tools.get(event.tool))
        before = _outcome(event.action, event.policies)
        after = _outcome(verdict.action, [policy.name for policy in verdict.policies])
        result.calls += 1
        result.changed += before != after and not doubt
        result.uncertain += bool(doubt)
        result.asked_before += event.action == "ask"
        result.asked_after += verdict.action == "ask"
        if before != after or doubt:
            key = (event.agent, event.tool, before, after, doubt)
            group = groups.setdefault(key, Difference(*key))
            group.calls += 1
            if len(group.examples) < EXAMPLES:
                example = {"event": event.id, "at": event.at.isoformat(), "args": event.args, "reason": verdict.reason}
                group.examples.append(example)
    result.differences = sorted(groups.values(), key=lambda group: (bool(group.uncertain), -group.calls))
    return result


def _outcome(action: str, policies: Iterable[str]) -> str:
    names = ", ".join(sorted(policies))
    return f"ask ({names})" if action == "ask" and names else action


def _judge_again(profiles: Profiles, event: Event, spec: Spec | None) -> tuple[Verdict, str | None]:
    rules, then, recorded = profiles.rules, event.situation or {}, event.args or {}
    hint = bool(then.get("read_only_hint"))
    profile = profiles.of(ToolInfo(event.tool, event.server, then.get("name_on_server"), then.get("effect"), hint))
    args = recorded
    with suppress(ArgumentError):  # A masked value may not fit the schema.
        args = spec.values(recorded) if spec else recorded
    mode = then.get("mode", rules.mode)
    verdict = judge(
        profile,
        Call(event.tool, args, event.server, rules.agent, event.requester),
        mode=rules.mode if then.get("mode_is_default") or mode in rules.modes else mode,
        plan=bool(then.get("plan")),
        unattended=bool(then.get("unattended")),
        invalid="The arguments did not fit the tool's schema." if then.get("invalid") else None,
        granted=lambda: event.kind == "granted",
    )
    if profile.state == "disabled" or then.get("invalid"):
        return verdict, None
    doubt = _doubt(profile, verdict, recorded, cut=event.truncated, typed=args is not recorded)
    if then.get("caller") and event.action != "run" and verdict.action not in (event.action, "refuse"):
        doubt = doubt or "a subagent made the call, and its own gate may have stopped it"
    return verdict, doubt


def _doubt(profile: Profile, verdict: Verdict, args: Mapping[str, Any], *, cut: bool, typed: bool) -> str | None:
    """Why the arguments that the conditions look at may not be the ones that the tool got."""
    names = {name for condition in conditions(profile) for name in arguments_in(condition)}
    values = [args if name is None else args.get(name) for name in names]
    if any(MASK in as_json(value) for value in values):
        return "a condition looks at a masked argument"
    if cut and not all(isinstance(v, int | float) or (isinstance(v, str) and len(v) < _KEPT_WHOLE) for v in values):
        return "a condition looks at a truncated argument"
    if not typed and "could not be evaluated" in verdict.reason and any(isinstance(value, str) for value in values):
        return "a condition fails on an argument that is recorded as text; pass --tools to restore its type"
    return None
