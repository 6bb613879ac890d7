"""Resuming the runs whose requests have moved on, and noticing the requests whose runs have."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langgraph.pregel import Pregel

from langgraph_approval.gate.steps import Steps, blocking, sleep
from langgraph_approval.inbox.graphs import UNNAMED, agents_of, on_a_loop
from langgraph_approval.inbox.hosts import Host, Place, host_for
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.ledger import Ledger
from langgraph_approval.ledger.request import LEFT_BEHIND, PolicyRequest
from langgraph_approval.ledger.wakes import LEASE, Sleeper

logger = logging.getLogger("langgraph_approval")

Restore = Callable[[PolicyRequest, Any], Any]
"""Given a request and what was stored of its run, returns what to resume with."""

_CATCH_UP = 2.0
"""Seconds to wait for a run to finish pausing, since a decision can come sooner than that."""
_STALLED = 600
"""Seconds after which a thread that looks busy is taken to have crashed."""
_MISSING = 86_400
"""Seconds after which a thread that cannot be found is taken to have been deleted."""


@dataclass(slots=True)
class Resumed:
    """What came of resuming a thread."""

    result: Any = None
    """What the run returned, if it was resumed here."""
    error: Exception | None = None
    """Why it was not, or why it failed. The sweeper tries again."""


def backoff(attempts: int) -> float:
    """Seconds until the next try."""
    return float(min(2 ** min(attempts, 9), 300))


class Resumer:
    def __init__(self, ledger: Ledger, agent: object, restore: Mapping[str, Restore | None]) -> None:
        self._ledger, self._restore = ledger, restore
        self._agents: dict[str | None, object] = {} if agent is None else {None: agent}
        self.owners: list[str] | None = agents_of(agent) if isinstance(agent, Pregel) else None
        """The agents whose runs this inbox resumes, if not all. Another's would be resumed with the wrong tools."""
        if isinstance(agent, Mapping):
            self._agents, self.owners = dict(agent), list(agent)
        self._hosts = {name: host_for(each) for name, each in self._agents.items()}

    def __bool__(self) -> bool:
        return bool(self._hosts)

    def _host(self, sleeper: Sleeper) -> Host | None:
        served = self.owners is None or (sleeper.owner or UNNAMED) in self.owners
        return self._hosts.get(None) or self._hosts.get(sleeper.owner) if served else None

    def withdraw_if_left(self, sleeper: Sleeper) -> Steps[bool]:
        """Withdraw the request if its thread has gone on without it."""
        if (host := self._host(sleeper)) is None:
            return False
        try:
            place = yield from host.look(sleeper.thread_id, sleeper.wake)
        except Exception as error:
            logger.warning("Thread %r cannot be read: %s", sleeper.thread_id, _brief(error))
            return False
        if left := place.checkpoint_id > sleeper.wake.checkpoint_id:
            yield from blocking(self._ledger.requests.withdraw, sleeper.request_id, LEFT_BEHIND)
        return left

    def resume(self, thread_id: str) -> Steps[Resumed]:
        """Wake all that is due in a thread, unless someone else is at it. They then find ours too."""
        wakes, resumed = self._ledger.wakes, Resumed()
        # Looking again after the release catches a decision that came while its inbox could not get the lease.
        while not resumed.error and (yield from blocking(wakes.due, self.owners, 1, thread_id)):
            if (token := (yield from blocking(wakes.lease, thread_id))) is None:
                break
            ended = threading.Event()
            threading.Thread(target=self._renew, args=(token, ended), name="approval-lease", daemon=True).start()
            try:
                if sleepers := (yield from blocking(wakes.due, self.owners, 1000, thread_id)):
                    yield from self._wake(sleepers, resumed)
            finally:
                ended.set()
                yield from blocking(wakes.release, token)
        return resumed

    def _renew(self, token: str, ended: threading.Event) -> None:
        while not ended.wait(LEASE / 4):
            with suppress(LedgerError):
                self._ledger.wakes.renew(token)

    def _wake(self, due: Sequence[Sleeper], resumed: Resumed) -> Steps[None]:
        first = due[0]
        # One run has one requester and one context. Any others get a run of their own.
        same = (first.wake.checkpoint_id, first.wake.requester)
        sleepers = [each for each in due if (each.wake.checkpoint_id, each.wake.requester) == same]
        try:
            steps, agent = self._try(first, sleepers, resumed), self._agents.get(None) or self._agents[first.owner]
            unfinished = (
                yield from on_a_loop(agent, steps) if first.wake.is_async and isinstance(agent, Pregel) else steps
            )
        except Exception as error:
            logger.warning(
                "Thread %r could not be resumed, and will be tried again: %s", first.thread_id, _brief(error)
            )
            resumed.error, unfinished = error, sleepers
        for sleeper in sleepers:
            delay = backoff(sleeper.attempts) if sleeper in unfinished else None
            yield from blocking(self._ledger.wakes.finish, sleeper, delay)

    def _try(self, first: Sleeper, sleepers: Sequence[Sleeper], resumed: Resumed) -> Steps[Sequence[Sleeper]]:
        """Resume the thread if it stands where they paused. Returns those to try again."""
        host, wake, thread_id = self._host(first), first.wake, first.thread_id
        assert host is not None
        deadline = time.monotonic() + (0 if first.attempts else _CATCH_UP)
        while not _ready(place := (yield from host.look(thread_id, wake)), first):
            if time.monotonic() >= deadline:
                return sleepers if time.time() - first.changed_at < _MISSING else ()
            yield sleep(0.1)
        if place.checkpoint_id > wake.checkpoint_id:
            return ()
        find = self._ledger.requests.find
        closed = []
        for sleeper in sleepers:
            request = yield from blocking(find, sleeper.request_id)
            for part, restore in self._restore.items():
                if request and restore and sleeper is first:
                    wake = wake.model_copy(update={part: (yield from blocking(restore, request, getattr(wake, part)))})
            if request and request.status != "open":
                closed.append(sleeper)
        answers = {sleeper.request_id: sleeper.wake.answer() for sleeper in sleepers}
        resumed.result = yield from host.resume(thread_id, answers, wake)
        # The gate pauses again, under the same id, if it cannot reach the ledger.
        place = yield from host.look(thread_id, wake)
        return [sleeper for sleeper in closed if sleeper.request_id in place.request_ids]


def _ready(place: Place, sleeper: Sleeper) -> bool:
    if place.checkpoint_id != sleeper.wake.checkpoint_id:
        return place.checkpoint_id > sleeper.wake.checkpoint_id
    return not place.busy or time.time() - sleeper.changed_at > _STALLED


def _brief(error: Exception) -> str:
    """Only the type: a tool's error can quote its arguments, and a client's its credentials."""
    return type(error).__name__
