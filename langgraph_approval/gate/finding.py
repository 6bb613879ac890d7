"""The verdicts of all the gates that a call must pass, taken together so that a person is asked once."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from langgraph_approval.gate.case import Case
from langgraph_approval.gate.core import GateCore, verdict
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.gate.tools import Spec
from langgraph_approval.rules.arguments import ArgumentError, check_limits
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.profile import Profile, allowed_decisions
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.verdict import Verdict
from langgraph_approval.rules.words import Action, DecisionType

_STRICTNESS: tuple[Action, ...] = ("run", "ask", "refuse")


class Opinion(NamedTuple):
    gate: GateCore
    rules: Rules
    profile: Profile
    verdict: Verdict


class Finding(NamedTuple):
    spec: Spec
    args: dict[str, Any]
    values: dict[str, Any]
    """The arguments as the tool will receive them."""
    invalid: bool
    """Whether the tool's schema or the limits refuse them."""
    opinions: list[Opinion]
    verdict: Verdict
    """The strictest."""
    fixed: bool
    """Whether the call would run with any other arguments too."""

    @property
    def policies(self) -> list[Policy]:
        by_name: dict[str, Policy] = {}
        for number, opinion in enumerate(self.opinions, 1):
            for policy in opinion.verdict.policies:
                # Two gates may give one name to different policies, and each needs its own approval.
                if by_name.setdefault(policy.name, policy) != policy:
                    name = f"{policy.name} (gate {number})"
                    by_name[name] = policy.model_copy(update={"name": name})
        return list(by_name.values())

    @property
    def decisions(self) -> tuple[DecisionType, ...]:
        limits = [opinion.profile.decisions for opinion in self.opinions]
        return allowed_decisions(limits + [policy.decisions for policy in self.policies])

    @property
    def secret(self) -> frozenset[str]:
        return self.spec.secret(frozenset().union(*(opinion.profile.secret for opinion in self.opinions)))


def examine(case: Case, args: dict[str, Any], *, spec: Spec | None = None, attended: bool = False) -> Steps[Finding]:
    """Judge the call with these arguments. `attended` is for a call that a person has been asked about already."""
    spec = spec or case.spec
    thread = replace(case.thread, unattended=False) if attended else case.thread
    judges, fixed, conditional, audited = [], True, False, False
    for gate in case.gates:
        profiles = gate.profiles
        profile = profiles.of(spec.info)
        judges.append((gate, profiles.rules, profile))
        fixed &= profile.always_runs
        conditional |= profile.conditional
        audited |= bool(gate.ledger or gate.on_event)
    # LangChain validates an allowed call anyway. An audit wants the values, but must not refuse the call for that.
    must_validate = attended or not (fixed and spec.checks_itself)

    def judge() -> Finding:
        values, invalid = args, None
        try:
            if must_validate:
                values = spec.values(args, case.injected)
            else:
                check_limits(args)
        except ArgumentError as error:
            values, invalid = {}, str(error)
        if audited and not (must_validate or invalid):
            with suppress(ArgumentError):
                values = spec.values(args, case.injected)
        opinions = [Opinion(*each, verdict(each[1], each[2], spec, thread, values, invalid)) for each in judges]
        return Finding(spec, args, values, invalid is not None, opinions, max(opinions, key=_strictness).verdict, fixed)

    # Conditions and a tool's validators are the user's code, and may touch files or the network.
    if conditional or ((must_validate or audited) and spec.has_validators):
        return (yield from blocking(judge))
    return judge()


def _strictness(opinion: Opinion) -> tuple[int, bool, bool]:
    return _STRICTNESS.index(opinion.verdict.action), bool(opinion.verdict.policies), bool(opinion.verdict.lifted_by)
