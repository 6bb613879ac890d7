"""The one function that says what happens to a call. Enforcement, `explain` and the audit all use it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from langgraph_approval.rules import html
from langgraph_approval.rules.call import Call
from langgraph_approval.rules.condition import evaluate
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.profile import Profile, state_of, strictest
from langgraph_approval.rules.rule import Rule
from langgraph_approval.rules.words import Action, Mode, State


@dataclass(frozen=True, slots=True)
class Verdict:
    """What happens to a call, and why."""

    action: Action
    reason: str
    policies: tuple[Policy, ...] = ()
    """The enforced policies whose approval it needs."""
    observed: tuple[Policy, ...] = ()
    """The observing policies that would have stopped it."""
    lifted_by: Literal["grant", "full_access"] | None = None
    """What lets it run although its state is `ask`."""

    def _repr_html_(self) -> str:
        observed = ", ".join(policy.name for policy in self.observed)
        return html.table(f"Verdict: {self.action}", [("Why", self.reason), ("Observed by", observed)])


def hidden(profile: Profile, *, plan: bool) -> str | None:
    """Why the model must not see or call this tool, if it must not."""
    if profile.state == "disabled":
        return f"{profile.tool.name} is disabled: {profile.reason}."
    if plan and not profile.read_only:
        return f"Plan mode is on, and {profile.tool.name} is not declared read-only."
    return None


def judge(
    profile: Profile,
    call: Call,
    *,
    mode: Mode,
    plan: bool = False,
    unattended: bool = False,
    invalid: str | None = None,
    granted: Callable[[], bool] = bool,
) -> Verdict:
    """Apply the rules in their fixed order. `invalid` is what the tool's schema found wrong with the arguments."""
    name = call.tool
    if refusal := hidden(profile, plan=plan) or invalid:
        return Verdict("refuse", refusal)
    for key, rule in profile.exact + profile.patterns:
        if rule.deny_if:
            holds, clause = evaluate("deny_if", rule.deny_if, call, on_error=True)
            if holds:
                return Verdict("refuse", f"The rule for {key!r} forbids this call: its {clause}.")

    observed: tuple[Policy, ...] = ()
    enforced: dict[str, Policy] = {}
    for policy in profile.policies:
        if (match := _match(policy, call)) and policy.enforcement == "observe":
            observed += (policy,)
        elif match:
            enforced[match] = policy
    if enforced:
        return Verdict(
            "ask", f"{name} needs approval under {'; and '.join(enforced)}.", tuple(enforced.values()), observed
        )

    state, why = _state(profile, call) if profile.conditional else (profile.state, profile.reason)
    if state == "allow":
        return Verdict("run", f"{name} is allowed: {why}.", observed=observed)
    if mode == "full_access":
        return Verdict("run", "The thread is in full access.", observed=observed, lifted_by="full_access")
    if profile.remember and granted():
        return Verdict("run", "A grant from an earlier approval covers it.", observed=observed, lifted_by="grant")
    if unattended:
        return Verdict("refuse", f"{name} needs approval ({why}), and this run is unattended.", observed=observed)
    return Verdict("ask", f"{name} needs approval: {why}.", observed=observed)


def _match(policy: Policy, call: Call) -> str | None:
    if policy.when is None:
        return f"policy {policy.name!r}"
    holds, clause = evaluate("condition", policy.when, call, on_error=True)
    return f"policy {policy.name!r}, whose {clause}" if holds else None


def _state(profile: Profile, call: Call) -> tuple[State, str]:
    unmet: list[str] = []
    found = None
    for tier in (profile.exact, profile.patterns):
        if found := strictest(filter(None, [_rule_state(key, rule, call, unmet) for key, rule in tier])):
            break
    state, why = found or (profile.state, profile.reason)
    return state, why if state == "allow" else ", and ".join([why, *unmet])


def _rule_state(key: str, rule: Rule, call: Call, unmet: list[str]) -> tuple[State, str] | None:
    if rule.ask_if:
        holds, clause = evaluate("ask_if", rule.ask_if, call, on_error=True)
        if holds:
            return "ask", f"its {clause}"
    if rule.allow_if:
        holds, clause = evaluate("allow_if", rule.allow_if, call, on_error=False)
        if holds:
            return "allow", f"its {clause}"
        unmet.append(f"its {clause}")
    return state_of(key, rule)
