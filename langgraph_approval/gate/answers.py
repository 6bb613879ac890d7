"""Reading the chat's answer to a request, and deciding whether it counts."""

import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from langgraph_approval.gate import prompt, wire
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding, examine
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps
from langgraph_approval.gate.wire import BadAnswer, Decision

_DOUBLE_CLICK = 1.0
_IDLESS = "an id-less answer was taken in this run"
_NO_ID = (
    "The approval named no request, so it cannot be told from a double click. Answer by interrupt id, as in "
    "Command(resume={interrupt.id: answer}), or pass idless_clients=True to the gate."
)


class Answer(NamedTuple):
    value: Any
    addressed: bool


def take(case: Case, record: Record) -> Steps[Answer | None]:
    """The answer that this run brings for the request, if any."""
    task, request_id = case.pausable, case.request_id(record)
    if request_id in task.answers:
        return None if wire.is_wake(task.answers[request_id]) else Answer(task.answers[request_id], addressed=True)
    # In a run that answers by id, a bare answer is left over from an earlier one.
    if task.answers or task.bare_answer() is None or all(shown.id != request_id for shown in task.shown()):
        return None
    value = yield from _consume(case)
    return None if value is None else Answer(value, addressed=False)


def forget_bare_answer(case: Case) -> Steps[bool]:
    """Before a new request: erase an id-less answer, which cannot be meant for it. Returns whether there was one."""
    task = case.pausable
    if task.bare_answer() is not None:
        yield task.erase_bare_answer()
        return True
    return any(_IDLESS in level.task.run_memo for level in case.lineage() if level.task)


def shield_question(case: Case) -> Steps[None]:
    """Before an approved tool gets the answer to its own question: drop an id-less repeat of the approval."""
    task = case.pausable
    if (bare := task.bare_answer()) is None:
        return
    # An approval is a proper answer when the question is itself a request, ours or LangChain's.
    asks_approval = any(
        isinstance(shown.value, Mapping) and ("action_requests" in shown.value or shown.value.get("type") in wire.TYPES)
        for shown in task.shown()
    )
    with suppress(BadAnswer):
        if not asks_approval and wire.read_decision(bare).type in ("approve", "edit"):
            yield from _consume(case)


def _consume(case: Case) -> Steps[Any]:
    task = case.pausable
    value = task.bare_answer(consume=True)
    yield task.erase_bare_answer()
    for level in case.lineage():
        if level.task:
            level.task.run_memo[_IDLESS] = True
    return value


def check(case: Case, record: Record, finding: Finding, answer: Answer) -> Steps[tuple[Decision, Finding]]:
    """The decision in an answer, and the finding for the arguments that it approves. Raises `BadAnswer`."""
    decision = wire.read_decision(answer.value)
    if decision.request_id not in (None, case.request_id(record)):
        raise BadAnswer("The answer was for another request. Answer this one.")
    if decision.type not in (allowed := prompt.decisions(case, record, finding)):
        more = " For the others, the subagent needs a gate of its own." if case.watched else ""
        raise BadAnswer(f"{decision.type!r} is not allowed for this call. Use one of: {', '.join(allowed)}.{more}")
    if not answer.addressed and decision.request_id is None and decision.type != "reject":
        if not case.one_at_a_time:
            warnings.warn(_NO_ID, stacklevel=2)
            raise BadAnswer(_NO_ID)
        if record.after_idless and time.time() - record.asked_at < _DOUBLE_CLICK:
            raise BadAnswer("That came too soon after the last answer, as a double click would. Answer again.")
    if decision.remember and decision.type in ("approve", "edit") and not prompt.remember(case, record, finding):
        raise BadAnswer("An approval of this call cannot be remembered. Answer without remember.")
    if edit := decision.edited_action:
        if edit.name not in (None, case.name):
            raise BadAnswer(f"An edit can change the arguments but not the tool, which is {case.name}.")
        finding = yield from examine_edit(case, edit.args)
    return decision, finding


def examine_edit(case: Case, args: Mapping[str, Any]) -> Steps[Finding]:
    finding = yield from examine(case, case.spec.own_args(args), attended=True)
    if finding.verdict.action == "refuse":
        raise BadAnswer(f"The edit was not accepted. {finding.verdict.reason}")
    return finding
