"""What a resume does when it may not be the only one: go ahead, stand back, or call the outcome unknown."""

import logging
import time
from collections.abc import Sequence

from langgraph_approval.gate import claims, delegation, prompt
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.errors import AlreadyDecided, SetupError
from langgraph_approval.gate.finding import Finding
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.events import Event

logger = logging.getLogger("langgraph_approval")

_SAVING = 1.0
"""Seconds that a run is given to save its result once the tool has returned."""
_RACE = 60.0
"""Seconds by which a resume can trail the winner of a race. An older claim has outlived a restored checkpointer."""


def claim_key(case: Case, record: Record) -> str:
    return f"{case.request_id(record)}.{record.entry}"


def win(case: Case, record: Record, finding: Finding, events: Sequence[Event]) -> Steps[bool]:
    """Whether this resume won. False means that an earlier winner vanished, and nobody knows how far it got."""
    key = claim_key(case, record)
    try:
        yield from claims.give_way(case, key)
        earlier = yield from claims.take(case, key, events)
    except LedgerError as error:
        logger.warning("A call of %r stays paused. %s", case.name, error)
        if record.stage == "paused":
            raise SetupError(str(error)) from error
        raise prompt.pause(case, record, finding, delegation.LEDGER_DOWN) from None
    if earlier and (earlier.state == "running" or (earlier.state == "done" and time.time() - earlier.since < _RACE)):
        raise AlreadyDecided(case.request_id(record))
    return earlier is None


def stand_back(case: Case, record: Record, *, repeated: bool) -> Steps[None]:
    """The tool was started and no result is saved. Raise if whoever started it is still at work."""
    try:
        claim = yield from claims.find(case, claim_key(case, record))
    except LedgerError:
        return
    saving = claim and claim.state == "done" and time.time() - claim.since < _SAVING
    if claim and (claim.state == "running" or (saving and repeated and not case.pausable.replaying)):
        raise AlreadyDecided(case.request_id(record))
