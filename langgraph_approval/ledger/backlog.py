"""Events that are written a moment later, in batches, so that an allowed call never waits for the database."""

import atexit
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.events import Event

logger = logging.getLogger("langgraph_approval")

MAX_WAITING = 100_000
_BATCH = 1000
_DELAY = 0.25
_RETRY = 2.0

_backlogs: "weakref.WeakSet[Backlog]" = weakref.WeakSet()


class Backlog:
    """A bounded queue with a writer thread that lives only while there is work."""

    def __init__(self, write: Callable[[Sequence[Event]], None]) -> None:
        self._write = write
        self._waiting: deque[Event] = deque()
        self._dropped = 0
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._writing = threading.Lock()
        _backlogs.add(self)

    def add(self, events: Sequence[Event]) -> None:
        with self._starting:
            if len(self._waiting) >= MAX_WAITING:
                if not self._dropped:
                    logger.error("%d audit events wait for the ledger. Newer ones are dropped.", MAX_WAITING)
                self._dropped += len(events)
                return
            self._waiting.extend(events)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._drain, name="approval-audit", daemon=True)
                self._thread.start()

    def flush(self) -> None:
        """Write what waits now. Events stay in the queue until the ledger has them."""
        with self._writing:
            for _ in range(0, len(self._waiting), _BATCH):
                batch = [self._waiting[i] for i in range(min(_BATCH, len(self._waiting)))]
                self._write(batch)
                for _ in batch:
                    self._waiting.popleft()
            if self._dropped:
                logger.error("%d audit events were dropped while the ledger was down.", self._dropped)
                self._dropped = 0

    def _drain(self) -> None:
        delay = _DELAY
        while True:
            time.sleep(delay)
            try:
                self.flush()
                delay = _DELAY
            except LedgerError as error:
                if delay == _DELAY:
                    logger.warning("Audit events are kept in memory for now. %s", error)
                delay = _RETRY
            with self._starting:
                if not self._waiting:
                    self._thread = None
                    return


@atexit.register
def _flush_all() -> None:
    for backlog in list(_backlogs):
        try:
            backlog.flush()
        except LedgerError as error:
            logger.error("Audit events were lost at exit. %s", error)
