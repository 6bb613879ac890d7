"""The one event loop on which all connections live.

A connection must be closed by the task that opened it, yet its callers come and go: a notebook's cells, a server's
runs, threads without a loop. So none of them owns it.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, since a fork leaves the thread behind."""


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start it on the loop, in an empty context: a connection must not keep its first caller's run alive."""
    if os.getpid() not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), new) is new:
            threading.Thread(target=new.run_forever, name="langgraph-approval-mcp", daemon=True).start()
        else:
            new.close()
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, _loops[os.getpid()])


async def run(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(submit(work))
