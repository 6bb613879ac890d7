"""Requests under policies. They are decided in the ledger; a resume only makes the call look there again."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from langgraph_approval.gate import answers, prompt, requester, trail
from langgraph_approval.gate.answers import Answer
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.finding import Finding
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.gate.wire import BadAnswer
from langgraph_approval.ledger.errors import DecisionError, LedgerError
from langgraph_approval.ledger.events import Event
from langgraph_approval.ledger.request import Need, PolicyRequest
from langgraph_approval.rules.secrets import mask

if TYPE_CHECKING:
    from langgraph_approval.ledger.ledger import Ledger

logger = logging.getLogger("langgraph_approval")

LEDGER_DOWN = "The ledger cannot be reached, so nothing was recorded and nothing ran. Try again when it is back."


def ledger_of(case: Case) -> "Ledger":
    if case.ledger is None:
        raise SetupError("This call is waiting in a ledger, and the gate no longer has one. Pass ledger= again.")
    return case.ledger


def outcome(
    case: Case, record: Record, finding: Finding, answer: Answer | None, events: Sequence[Event]
) -> Steps[tuple[PolicyRequest, Finding]]:
    """The request once it is closed, with the finding for an edit made in the chat. Pauses while it is open."""
    ledger, notice = ledger_of(case), None
    if any(
        o.verdict.policies and o.gate.ledger and o.gate.ledger.database.name != ledger.database.name
        for o in finding.opinions
    ):
        raise SetupError("A subagent's policies are kept in another ledger than its caller's. Give both the same one.")
    request = _as_filed(case, record, finding)
    try:
        if found := (yield from blocking(ledger.requests.find, request.id)):
            request = found
        else:
            if earlier := record.follows and (yield from blocking(ledger.requests.find, record.follows)):
                request = request.following(earlier)
            events = events or trail.events(case, finding, "asked", record, first=record.round == 0)
            yield from blocking(ledger.requests.file, request, requester.wake_for(case, record), events)
            yield from trail.send(case, events, recorded=True)
            request = (yield from blocking(ledger.requests.find, request.id)) or request
        if answer and request.status == "open":
            request, finding = yield from _confirm(case, record, finding, answer, request)
    except LedgerError as error:
        logger.warning("A call of %r stays paused. %s", case.name, error)
        raise prompt.pause(case, record, finding, LEDGER_DOWN, request) from None
    except (BadAnswer, DecisionError) as error:
        notice = str(error)
        with suppress(LedgerError):  # It may have been closed a moment ago.
            request = (yield from blocking(ledger.requests.find, request.id)) or request
    if request.status == "open":
        raise prompt.pause(case, record, finding, notice, request)
    return request, finding


def _confirm(
    case: Case, record: Record, finding: Finding, answer: Answer, request: PolicyRequest
) -> Steps[tuple[PolicyRequest, Finding]]:
    if not request.inline:
        raise BadAnswer("This request is with the approvers. Only they can decide it.")
    decision, approved = yield from answers.check(case, record, finding, answer)
    message = decision.message and trail.without_secrets(decision.message, finding)
    args = approved.args if decision.type == "edit" else None

    def step(current: PolicyRequest) -> tuple[PolicyRequest, list[Event]]:
        return current.decided(decision.type, case.thread.user, message=message, args=args)

    change = partial(ledger_of(case).requests.change, wake=False)
    return (yield from blocking(change, request.id, step)), approved


def withdraw(case: Case, record: Record, reason: str) -> Steps[PolicyRequest | None]:
    """Take an open request out of the inbox, and return it as it then stands. If that fails, it expires there."""
    if record.needs and case.ledger:
        with suppress(LedgerError, DecisionError):
            return (yield from blocking(case.ledger.requests.withdraw, case.request_id(record), reason))
    return None


def covers(record: Record, finding: Finding) -> bool:
    """Whether the request was made under every policy that applies now."""
    now = datetime.now(UTC)
    needed = {Need.of(policy, "", now, attended=True).terms for policy in finding.policies}
    return needed <= {Need.model_validate(need).terms for need in record.needs}


def _as_filed(case: Case, record: Record, finding: Finding) -> PolicyRequest:
    return PolicyRequest(
        id=case.request_id(record),
        thread_id=case.pausable.thread_id,
        tool=case.name,
        args=mask(finding.args, finding.secret),
        args_schema=case.spec.schema,
        secret=tuple(sorted(finding.secret)),
        server=case.spec.info.server,
        agent=case.agent,
        owner=case.owner,
        requester=record.requester,
        description=record.description,
        reason=trail.without_secrets(record.reason, finding),
        notice=record.notice and trail.without_secrets(record.notice, finding),
        decisions=prompt.decisions(case, record, finding),
        created_at=datetime.fromtimestamp(record.asked_at, UTC),
        needs=tuple(map(Need.model_validate, record.needs)),
    )
