"""The life of one call: judge it, ask if need be, read the answer, run it at most once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt

from langgraph_approval.gate import (
    answers,
    claims,
    delegation,
    journal,
    prompt,
    races,
    requester,
    results,
    running,
    trail,
)
from langgraph_approval.gate.answers import Answer
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding, examine
from langgraph_approval.gate.journal import UNASKED, Record
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.gate.wire import BadAnswer, Decision
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.events import Event, Kind
from langgraph_approval.rules.secrets import unmask

logger = logging.getLogger("langgraph_approval")

_CHANGED = "The call changed after it was first shown, so it needs a new decision."


def live(case: Case) -> Steps[Any]:
    """The call's result. Raises `GraphInterrupt` to pause."""
    task, turn, seat = case.task, case.turn, case.seat
    if not (task and turn and seat):
        return (yield from _live(case))
    if ending := turn.ending():
        raise ending
    try:
        result = yield from _live(case)
        if (done := _done(case, result)) is not None:
            yield from turn.keep(task, done)
    except GraphInterrupt as pause:
        raise (yield from turn.join(task, seat, pause)) from None
    except GeneratorExit:
        raise
    except BaseException as error:
        # An approved call that raised is asked about again. Any other would just run again, so its error is kept.
        asked = case.record is not None and case.record.round != UNASKED
        kept = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp) and not asked
        failure = _done(case, results.failure(case, f"Error: {error!r}")) if kept else None
        yield from turn.fail(task, seat, error, failure)
        raise
    turn.finish(seat)
    return result


def _done(case: Case, result: Any) -> Record | None:
    """The record that spares a finished call from running again when a sibling makes their task restart."""
    record = case.record
    if record:
        return None if record.stage == "done" else replace(record, stage="done", result=result, ran=True)
    if case.watched and not case.call["id"]:
        return None  # A tool's own helper: its caller could not be handed a saved result.
    return case.new_record(stage="done", result=result, ran=True)


def _live(case: Case) -> Steps[Any]:
    record = case.record
    if record and record.stage == "done":
        case.as_asked = record.ran and record.args is None
        return record.result
    yield from requester.adopt(case)
    if record and record.round != UNASKED:
        return (yield from _resume(case, record))

    finding = yield from examine(case, case.call["args"])
    verdict, first = finding.verdict, record is None
    if verdict.action == "refuse":
        yield from trail.send(case, trail.events(case, finding, "refused", first=True))
        return results.refusal(case, verdict.reason, started=not first)
    if verdict.action == "ask":
        return (yield from _ask(case, finding, record))
    if first and verdict.lifted_by:
        # A gated call runs only once the ledger knows of it.
        events = trail.events(case, finding, "granted" if verdict.lifted_by == "grant" else "full_access", first=True)
        try:
            if case.ledger:
                yield from blocking(case.ledger.audit.record, events)
        except LedgerError as error:
            logger.warning("A call of %r was not let through. %s", case.name, error)
            return (yield from _ask(case, finding, None, notice="The ledger could not be reached to record this call."))
        yield from trail.send(case, events, recorded=True)
    return (yield from running.run(case, finding, record, None, first=first and not verdict.lifted_by))


def _ask(case: Case, finding: Finding, earlier: Record | None, **fields: Any) -> Steps[Any]:
    """Make a new request, unless it is refused anyway or nobody could answer it."""
    if finding.verdict.action == "refuse" or (case.thread.unattended and not finding.policies):
        unattended = f"{fields.get('notice')} This run is unattended, so nobody can be asked."
        reason = finding.verdict.reason if finding.verdict.action == "refuse" else unattended
        yield from trail.send(case, trail.events(case, finding, "refused", earlier, reason=reason))
        return results.refusal(case, reason, started=bool(earlier and earlier.ran))
    if earlier and earlier.notice and results.MAY_HAVE_RUN in earlier.notice:
        fields["notice"] = " ".join(filter(None, dict.fromkeys((fields.get("notice"), results.MAY_HAVE_RUN))))
    after_idless = yield from answers.forget_bare_answer(case)
    if not (yield from prompt.has_the_floor(case)):
        raise GraphInterrupt(())
    record = prompt.new_request(case, finding, earlier, after_idless=after_idless, **fields)
    yield from case.keep(record)
    events = trail.events(case, finding, "asked", record, first=earlier is None, reason=record.notice)
    if record.needs:
        return (yield from _hear_ledger(case, record, finding, None, events))
    yield from trail.send(case, events)
    raise prompt.pause(case, record, finding)


def _resume(case: Case, record: Record) -> Steps[Any]:
    """Carry on with a call that has had a request. Today's rules can stop it, but never let it through."""
    changed = record.shown != case.shown
    args = case.call["args"] if changed or record.args is None else record.args
    finding = yield from examine(case, args, attended=True)
    answer = None if record.stage == "paused" else (yield from answers.take(case, record))

    if record.stage == "started":
        repeated = answer is not None or case.request_id(record) in case.pausable.answers
        yield from races.stand_back(case, record, repeated=repeated)
        return (yield from _ask(case, finding, record, notice=results.MAY_HAVE_RUN))
    if finding.verdict.action == "refuse":
        yield from delegation.withdraw(case, record, trail.without_secrets(finding.verdict.reason, finding))
        events = trail.events(case, finding, "refused", record, reason=finding.verdict.reason)
        refusal = results.refusal(case, finding.verdict.reason, started=record.ran)
        return (yield from _settle(case, record, finding, refusal, events))
    if record.stage == "paused":
        if changed:
            return (yield from _ask(case, finding, record, notice=_CHANGED))
        yield from answers.shield_question(case)
        return (yield from _run_approved(case, record, finding, None, ()))
    if record.needs:
        closed = (yield from delegation.withdraw(case, record, _CHANGED)) if changed else None
        if changed and not (closed and closed.status in ("rejected", "expired")):
            return (yield from _ask(case, finding, record, notice=_CHANGED))
        return (yield from _hear_ledger(case, record, finding, answer, ()))
    return (yield from _hear_chat(case, record, finding, answer, changed=changed))


def _hear_chat(case: Case, record: Record, finding: Finding, answer: Answer | None, *, changed: bool) -> Steps[Any]:
    decision, approved, notice = None, finding, None
    try:
        if answer:
            decision, approved = yield from answers.check(case, record, finding, answer)
    except BadAnswer as error:
        notice = str(error)
    if changed and not (decision and decision.type in ("reject", "respond")):
        return (yield from _ask(case, finding, record, notice=_CHANGED))
    if decision is None:
        raise prompt.pause(case, record, finding, notice)

    events = trail.events(
        case, approved, "decided", record, reason=decision.message, by=case.thread.user, decision=decision.type
    )
    if decision.type in ("approve", "edit"):
        return (yield from _run_approved(case, record, approved, decision, events, shown=finding))
    if decision.type == "reject":
        result = results.rejection(case, decision.message, started=record.ran)
    else:
        result = results.response(case, decision.message or "")
    return (yield from _settle(case, record, finding, result, events))


def _hear_ledger(
    case: Case, record: Record, finding: Finding, answer: Answer | None, events: Sequence[Event]
) -> Steps[Any]:
    request, approved = yield from delegation.outcome(case, record, finding, answer, events)
    closing: Kind = "decided" if request.decision else "expired" if request.status == "expired" else "withdrawn"
    by: dict[str, Any] = {"by": request.decided_by, "decision": request.decision, "reason": request.message}
    yield from trail.tell(case, trail.events(case, approved, closing, record, **by))  # The ledger has it already.

    if request.status in ("approved", "edited"):
        if request.edited_args is not None and approved is finding:
            edited_args = unmask(request.edited_args, finding.args, request.secret)
            try:
                approved = yield from answers.examine_edit(case, edited_args)
            except BadAnswer as error:
                return (yield from _ask(case, finding, record, notice=str(error)))
        if request.status == "edited":
            notice = f"{request.decided_by or 'The requester'} edited the arguments."
            return (yield from _ask(case, approved, record, notice=notice, follows=request.id))
        return (yield from _run_approved(case, record, approved, None, (), shown=finding))
    if request.decision == "respond":
        result = results.response(case, request.message or "")
    elif request.status == "rejected":
        who = "The user" if request.decided_by == request.requester else f"An approver ({request.decided_by})"
        result = results.rejection(case, request.message, by=who, started=record.ran)
    else:
        late = f"Nobody approved this call in time under policy {request.policy!r}, so the request expired."
        result = results.refusal(case, request.message or late, started=record.ran)
    return (yield from _settle(case, record, finding, result, ()))


def _settle(case: Case, record: Record, finding: Finding, result: Any, events: Sequence[Event]) -> Steps[Any]:
    """End a request without running. It is claimed all the same, or a racing approval would run behind its back."""
    key = races.claim_key(case, record)
    if not (yield from races.win(case, record, finding, events)):
        return (yield from _ask(case, finding, replace(record, ran=True), notice=results.MAY_HAVE_RUN))
    with claims.held(case, key):
        yield from journal.save(case.pausable, [replace(record, stage="done", result=result)])
        yield from prompt.take_down(case)
        yield from claims.finish(case, key, "done", ())
    yield from trail.send(case, events, recorded=True)
    return result


def _run_approved(
    case: Case,
    record: Record,
    finding: Finding,
    decision: Decision | None,
    events: Sequence[Event],
    *,
    shown: Finding | None = None,
) -> Steps[Any]:
    if not delegation.covers(record, finding):
        yield from trail.send(case, events)
        follows = case.request_id(record) if record.needs else None
        return (yield from _ask(case, finding, record, notice="A policy now applies to this call.", follows=follows))
    key = races.claim_key(case, record)
    if not (yield from races.win(case, record, shown or finding, events)):
        return (yield from _ask(case, finding, replace(record, ran=True), notice=results.MAY_HAVE_RUN))
    try:
        with claims.held(case, key):
            if decision:
                running.remember(case, record, finding, decision)
            edited = None if finding.args is case.call["args"] else finding.args
            record = replace(record, stage="started", ran=True, args=edited)
            yield from journal.save(case.pausable, [record])
            yield from prompt.take_down(case)
            yield from trail.send(case, events, recorded=True)
            result = yield from running.run(case, finding, record, key)
    except running.Repeated:
        return (yield from _ask(case, finding, record, notice=results.MAY_HAVE_RUN))
    if case.turn is None:
        # For a retry in this same run. Beyond it, the task's own writes hold the result.
        journal.records(case.pausable)[record.ns, record.key] = replace(record, stage="done", result=result)
    return result
