"""One decision and one run for each request: claimed in this process, and in the ledger if there is one."""

import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from langgraph_approval.gate import trail
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.steps import Steps, blocking, sleep, until
from langgraph_approval.ledger.claim import Claim, ClaimState
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.events import Event
from langgraph_approval.rules.arguments import digest

logger = logging.getLogger("langgraph_approval")

MAX_FINISHED = 10_000
"""A finished claim has only to outlast a race. After that the journal says the same."""
_HEAD_START = 1.0
"""Seconds for which a resume leaves a claim to an earlier one that brought the same answers."""
_RETRY = 0.5
_FIRST_CALL, _GIVES_WAY = "the call that looks for a rival", "a rival resume came first"

_running: dict[str, Claim] = {}
_finished: OrderedDict[str, Claim] = OrderedDict()
_owed: OrderedDict[str, Callable[[], None]] = OrderedDict()
"""How to end the claims that the ledger may still take for running. They would turn every other resume away."""
_payer: threading.Thread | None = None
_lock = threading.Lock()


def take(case: Case, key: str, events: Sequence[Event], state: ClaimState = "running") -> Steps[Claim | None]:
    """Take the claim and return nothing, or return the claim that came first. Raises if the ledger is down."""
    with _lock:
        if earlier := _running.get(key) or _finished.get(key):
            return earlier
        _running[key] = Claim("running", time.time())
    try:
        earlier = yield from _take_in_ledger(case, key, events, state)
    except LedgerError:
        del _running[key]
        raise
    except BaseException:
        _end(key, "failed")
        raise
    if earlier:
        del _running[key]
    elif state != "running":
        _end(key, state)
    return earlier


def _take_in_ledger(case: Case, key: str, events: Sequence[Event], state: ClaimState) -> Steps[Claim | None]:
    if case.ledger is None:
        return None
    claims, in_flight = case.ledger.claims, threading.Lock()

    def attempt() -> Claim | None:
        with in_flight:
            return claims.take(key, state, events)

    def undo() -> None:
        with in_flight:
            claims.finish(key, "failed", ())

    try:
        earlier = yield from blocking(attempt)
    except BaseException:
        _owe(key, undo)  # The write may land all the same: its thread outlives a cancellation, and a reply can be lost.
        raise
    if earlier is None:
        with _lock:
            _owed.pop(key, None)
    return earlier


def give_way(case: Case, key: str) -> Steps[None]:
    """Of two resumes with the same answers, let the first win them all. If each won some, neither could go on."""
    task = next(case.lineage()).task
    if task is None or len(task.answers) < 2:
        return
    memo, mine = task.run_memo, object()
    if memo.setdefault(_FIRST_CALL, mine) is mine:
        rival = None
        try:
            rival = yield from take(case, digest([task.root_checkpoint_id, sorted(task.answers)]), (), "done")
        finally:
            memo[_GIVES_WAY] = rival is not None
    yield from until(lambda: _GIVES_WAY in memo)
    deadline = time.monotonic() + _HEAD_START
    while memo[_GIVES_WAY] and time.monotonic() < deadline and not (yield from find(case, key)):
        yield sleep(0.02)


def find(case: Case, key: str) -> Steps[Claim | None]:
    here = _running.get(key) or _finished.get(key)
    return here if here or not case.ledger else (yield from blocking(case.ledger.claims.find, key))


@contextmanager
def held(case: Case, key: str) -> Iterator[None]:
    """Around the work under a claim. If that stops short of `finish`, the claim has failed."""
    try:
        yield
    finally:
        if _end(key, "failed") and case.ledger:
            _owe(key, partial(case.ledger.claims.finish, key, "failed", ()))


def finish(case: Case, key: str, state: ClaimState, events: Sequence[Event]) -> Steps[None]:
    """The tool has run by now, so a ledger that went down meanwhile must not cost the result."""
    _end(key, state)
    recorded = False
    try:
        if case.ledger:
            yield from blocking(case.ledger.claims.finish, key, state, events)
            recorded = True
    except LedgerError as error:
        logger.warning("The outcome of a call of %r will be recorded later. %s", case.name, error)
    finally:
        if case.ledger and not recorded:
            _owe(key, partial(case.ledger.claims.finish, key, state, ()))
    yield from trail.send(case, events, recorded=recorded)


def _end(key: str, state: ClaimState) -> bool:
    """End this process's claim, and say whether it still ran."""
    with _lock:
        if key not in _running:
            return False
        _finished[key] = Claim(state, time.time())
        del _running[key]  # Only now, so that `find` never misses it.
        if len(_finished) > MAX_FINISHED:
            _finished.popitem(last=False)
        return True


def _owe(key: str, write: Callable[[], None]) -> None:
    """Try the write in the background until the ledger takes it."""
    global _payer
    with _lock:
        _owed[key] = write
        if len(_owed) > MAX_FINISHED:
            _owed.popitem(last=False)
        if _payer is None or not _payer.is_alive():
            _payer = threading.Thread(target=_pay, name="approval-claims", daemon=True)
            _payer.start()


def _pay() -> None:
    global _payer
    time.sleep(_RETRY)
    while True:
        with _lock:
            if not _owed:
                _payer = None
                return
            key, write = next(iter(_owed.items()))
            _owed.move_to_end(key)  # One ledger that stays down must not hold up the others.
        try:
            write()
        except LedgerError:
            time.sleep(_RETRY)
            continue
        with _lock:
            if _owed.get(key) is write:
                del _owed[key]


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()
    _running.clear()
    _owed.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
