"""Running the tool, and recording how that ended."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from langgraph_approval.gate import claims, prompt, results, trail, wire
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.state import GRANTS
from langgraph_approval.gate.steps import Steps
from langgraph_approval.gate.wire import Decision
from langgraph_approval.ledger.events import Kind
from langgraph_approval.rules import grants, text
from langgraph_approval.rules.arguments import digest
from langgraph_approval.rules.secrets import mask

_NOBODY = (
    "The tool stopped to ask a question, and this run is unattended. It did not finish, but part of it may have run."
)


class Stopped(GraphBubbleUp):
    """The last check, right at the tool, found that this is not the call that was let through."""


class Repeated(GraphBubbleUp):
    """Middleware below the gate is starting an approved tool a second time."""


def run(case: Case, finding: Finding, record: Record | None, claim: str | None, *, first: bool = False) -> Steps[Any]:
    """Run the tool. `claim` is held if a person approved. `first` says that the call has no event yet."""

    def report(kind: Kind, reason: str | None = None) -> Steps[None]:
        events = trail.events(case, finding, kind, record, first=first, reason=reason)
        if claim:
            yield from claims.finish(case, claim, "failed" if kind == "failed" else "done", events)
        elif events:
            yield from trail.send(case, events)

    if record and claim is None and not (yield from prompt.has_the_floor(case)):
        # Its own question was held back, and would take an id-less answer that is meant for an earlier call.
        raise GraphInterrupt(())
    answers = list(record.answers) if record else []
    if record and case.parent is None:
        case.thread.new_grants.update(record.grants)
    try:
        with _lane(case, answers):
            result = yield from case.run(case, finding, claim is not None)
    except GraphInterrupt as pause:
        if case.thread.unattended and not _only_waits(pause.args[0]):
            yield from report("failed", _NOBODY)
            return results.failure(case, _NOBODY)
        yield from _pause(case, record, claim, answers)
        if not (yield from prompt.has_the_floor(case)):
            raise GraphInterrupt(()) from None
        raise
    except Stopped as stop:
        yield from report("refused", str(stop))
        return results.refusal(case, str(stop), started=bool(record and (record.entry or record.notice) and record.ran))
    except ParentCommand:
        yield from report("ran")
        raise
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from report("failed", f"{type(error).__name__}: {error}")
        raise
    failed = isinstance(result, ToolMessage) and result.status == "error"
    yield from report("failed", result.text) if failed else report("ran")
    return _complete(case, finding, record, result)


def _lane(case: Case, answers: list[Any]) -> Any:
    if case.task and case.seat:
        return case.task.lane(case.config, int(digest(case.key)[:12], 16), answers)
    return nullcontext()


def _only_waits(interrupts: Sequence[Any]) -> bool:
    """Whether these are a subagent's requests that went to approvers, as they do in an unattended run too."""
    return all(wire.is_prompt(each.value) for each in interrupts)


def _pause(case: Case, record: Record | None, claim: str | None, answers: list[Any]) -> Steps[None]:
    """The tool restarts when it is answered, as tools do in LangGraph. That is the same run, under a new claim."""
    earlier = record or case.new_record(stage="paused")
    kept = case.thread.new_grants if case.parent is None else {}
    yield from case.keep(
        replace(earlier, stage="paused", entry=earlier.entry + 1, ran=True, answers=answers, grants=kept)
    )
    if claim:
        yield from claims.finish(case, claim, "done", ())


def _complete(case: Case, finding: Finding, record: Record | None, result: Any) -> Any:
    if record and record.args is not None:
        result = results.note_edit(case, result, record.args)
    if case.has_subagent:
        result = results.without_thread_keys(result)
    if case.thread.new_grants and case.parent is None and case.messages_key:
        update = case.thread.grants_update(finding.opinions[0].rules)
        if case.position:  # Only the turn's first call drops ended grants, or it would erase those a sibling renewed.
            update = {GRANTS: {key: grant for key, grant in update[GRANTS].items() if grant}}
        result = results.with_update(result, case.messages_key, update)
    return result


def remember(case: Case, record: Record, finding: Finding, decision: Decision) -> None:
    """Leave the grants that an approval earns, one for each gate that would ask again."""
    if not prompt.remember(case, record, finding):
        return
    for opinion in finding.opinions:
        rules = opinion.rules
        scope = decision.remember or (case.thread.mode(rules) == "allow_same_arguments" and "same_arguments")
        if scope and (opinion.verdict.action == "ask" or len(finding.opinions) == 1):
            args = finding.values if scope == "same_arguments" else None
            summary = text.summary(mask(finding.args, finding.secret), 60)
            mode, changes = case.thread.period(finding.opinions[0].rules)
            case.thread.new_grants[grants.grant_id(rules.agent, case.spec.definition, args)] = grants.StoredGrant(
                version=grants.VERSION,
                tool=case.name,
                scope=scope,
                label=f"{case.name}({'any arguments' if args is None else summary})",
                expires_at=decision.ttl_seconds and time.time() + decision.ttl_seconds,
                mode=mode,
                mode_changes=changes,
            )
