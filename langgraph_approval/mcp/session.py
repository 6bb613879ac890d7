"""One session with a server, held by a task of its own from start to end. All of this runs on the worker's loop."""

import asyncio
import atexit
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import anyio
from mcp import ClientSession, McpError, types

from langgraph_approval.mcp import worker
from langgraph_approval.mcp.errors import NoAnswer, SessionEnded, cause
from langgraph_approval.mcp.http import Http
from langgraph_approval.mcp.stdio import Stdio

T = TypeVar("T")

_open: set["Session"] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


class Session:
    def __init__(self, transport: Stdio | Http, idle: float | None) -> None:
        """It ends by itself when the server is lost, or after `idle` seconds without a request."""
        self.transport = transport
        self._idle = idle
        self._client: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        self._failure: Exception | None = None
        self._requests: set[asyncio.Task[Any]] = set()
        self._used = time.monotonic()
        self.holder = asyncio.create_task(self._hold())

    @property
    def is_lost(self) -> bool:
        return self.transport.is_lost or self._failure is not None

    @property
    def is_over(self) -> bool:
        return self._stopping.is_set() or self.is_lost

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def stop(self) -> None:
        self._stopping.set()

    async def ask(self, request: Callable[[ClientSession], Coroutine[Any, Any, T]]) -> T:
        """Raises `NotSent` or `NoAnswer`, or `McpError` if the server itself answers with an error."""
        if not self._client.done():
            either: list[asyncio.Future[Any]] = [self._client, self.holder]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._failure and not self._client.done():
            raise self._failure
        if self.is_over:
            raise SessionEnded("It closed the connection")
        asking = asyncio.create_task(request(self._client.result()))
        self._requests.add(asking)
        try:
            # When its transport fails, the SDK leaves requests waiting.
            await asyncio.wait([asking, self.holder], return_when=asyncio.FIRST_COMPLETED)
            if not asking.done():
                raise NoAnswer("The connection ended" + (f" ({cause(self._failure)})" if self._failure else ""))
            return asking.result()
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise NoAnswer("It closed the connection") from None
        except McpError as error:
            if fault := self.transport.fault(error.error.message):
                raise fault from None
            if error.error.code == 408 or (error.error.code == types.CONNECTION_CLOSED and self.is_over):
                raise NoAnswer("It closed the connection" if self.is_over else cause(error)) from None
            raise
        finally:
            asking.cancel()
            self._requests.discard(asking)
            self._used = time.monotonic()

    async def _hold(self) -> None:
        _open.add(self)
        try:
            async with self.transport.open() as client:
                self._client.set_result(client)
                while not (self.is_over or self._is_idle()):
                    with anyio.move_on_after(1):
                        await self._stopping.wait()
                self.stop()
        except Exception as error:
            self._failure = error
        finally:
            _open.discard(self)

    def _is_idle(self) -> bool:
        return self._idle is not None and not self.is_busy and time.monotonic() - self._used > self._idle


async def end(sessions: list[Session]) -> None:
    """Returns once their processes are gone."""
    for session in sessions:
        session.stop()
    if sessions:
        await asyncio.wait([session.holder for session in sessions])


@atexit.register
def _end_all() -> None:
    if _open:
        worker.submit(end(list(_open))).result(10)
