"""Work that the inbox does in the background, so that a slow thread or channel holds up nothing else."""

import asyncio
import logging
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from functools import partial
from typing import Any

from langgraph_approval.gate.steps import Step, Steps, adrive, drive

logger = logging.getLogger("langgraph_approval")

Job = Callable[[], Steps[Any]]


class Workers:
    """At most `limit` jobs at once, one for each key. What finds no room is left for the next sweep."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pool = ThreadPoolExecutor(limit, thread_name_prefix="approval-inbox")
        self._running: dict[Hashable, Future[None] | asyncio.Task[None]] = {}
        self._again: set[Hashable] = set()
        self._lock = threading.Lock()

    @property
    def idle(self) -> bool:
        return not self._running

    @property
    def has_room(self) -> bool:
        return len(self._running) < self._limit

    def has(self, key: Hashable) -> bool:
        return key in self._running

    def start(self, key: Hashable, job: Job) -> Step:
        """A step that starts the job, in a thread or as a task, and gives whether there was room."""

        async def as_task() -> bool:
            # An empty context, so that nothing of the approver's reaches the run.
            return self._start(key, lambda: asyncio.create_task(adrive(self._work(key, job)), context=Context()))

        return Step(partial(self.start_thread, key, job), as_task)

    def start_thread(self, key: Hashable, job: Job) -> bool:
        return self._start(key, lambda: self._pool.submit(drive, self._work(key, job)))

    def _start(self, key: Hashable, launch: Callable[[], Future[None] | asyncio.Task[None]]) -> bool:
        with self._lock:
            if key in self._running:
                self._again.add(key)  # The running job may have looked for work just before this came.
            elif self.has_room:
                self._running[key] = launch()
            return key in self._running

    def _work(self, key: Hashable, job: Job) -> Steps[None]:
        again = True
        try:
            while again:
                yield from job()
                with self._lock:
                    again = key in self._again
                    self._again.discard(key)
                    if not again:
                        del self._running[key]
        except Exception as error:
            logger.warning("Background work of the inbox failed, and the next sweep takes it up. %r", error)
        finally:
            if again:
                with self._lock:
                    del self._running[key]
                    self._again.discard(key)
