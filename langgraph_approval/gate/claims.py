"""One decision and one run for each request: claimed in this process, and in the ledger if there is one."""

import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence

from langgraph_approval.gate import trail
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.ledger.claim import Claim, ClaimState
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.events import Event

logger = logging.getLogger("langgraph_approval")

MAX_FINISHED = 10_000
"""A finished claim has only to outlast a race. After that the journal says the same."""

_running: dict[str, Claim] = {}
_finished: OrderedDict[str, Claim] = OrderedDict()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


def take(case: Case, key: str, state: ClaimState, events: Sequence[Event]) -> Steps[Claim | None]:
    """Take the claim and return nothing, or return the claim that came first. Raises if the ledger is down."""
    with _lock:
        if earlier := _running.get(key) or _finished.get(key):
            return earlier
        _running[key] = Claim("running", time.time())
    won = False
    try:
        earlier = (yield from blocking(case.ledger.claims.take, key, state, events)) if case.ledger else None
        won = earlier is None
    finally:
        if not won:
            del _running[key]
    if won and state != "running":
        end(key, state)
    return earlier


def find(case: Case, key: str) -> Steps[Claim | None]:
    here = _running.get(key) or _finished.get(key)
    return here if here or not case.ledger else (yield from blocking(case.ledger.claims.find, key))


def finish(case: Case, key: str, state: ClaimState, events: Sequence[Event]) -> Steps[None]:
    """The tool has run by now, so a ledger that went down meanwhile must not cost the result."""
    end(key, state)
    recorded = False
    try:
        if case.ledger:
            yield from blocking(case.ledger.claims.finish, key, state, events)
            recorded = True
    except LedgerError as error:
        logger.warning("The outcome of a call of %r will be recorded later. %s", case.name, error)
    yield from trail.send(case, events, recorded=recorded)


def end(key: str, state: ClaimState) -> None:
    """End this process's claim, if it still runs."""
    with _lock:
        if _running.pop(key, None):
            _finished[key] = Claim(state, time.time())
            if len(_finished) > MAX_FINISHED:
                _finished.popitem(last=False)
