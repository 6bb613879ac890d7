"""A session with a server that runs as a child process."""

import asyncio
import os
import secrets
import signal
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import psutil
from mcp import ClientSession, StdioServerParameters, stdio_client

from langgraph_approval.mcp.connections import Connection
from langgraph_approval.mcp.errors import NotSent

_TAG = "LANGGRAPH_APPROVAL_MCP"


class Stdio:
    def __init__(self, connection: Connection) -> None:
        self.stderr: deque[str] = deque(maxlen=20)
        """The server's last lines, which usually say why it stopped."""
        self._options = dict(connection.options)
        self._input: Any = None

    @property
    def is_lost(self) -> bool:
        """The SDK closes this stream when the server's output ends."""
        return self._input is not None and self._input.statistics().open_send_streams == 0

    def fault(self, message: str) -> Exception | None:
        return None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[ClientSession]:
        options, tag, group = self._options, secrets.token_hex(8), None
        session_options = options.pop("session_kwargs", {})
        server = StdioServerParameters(**options | {"env": options.get("env", {}) | {_TAG: tag}})
        source, sink = os.pipe()
        reading = threading.Thread(target=self._read_stderr, args=(source,), daemon=True)
        reading.start()
        try:
            with os.fdopen(sink, "w") as errlog:
                async with stdio_client(server, errlog) as (output, self._input):
                    errlog.close()
                    group = await asyncio.to_thread(_child_with, tag)
                    async with ClientSession(output, self._input, **session_options) as session:
                        yield session
        except FileNotFoundError as error:
            if server.cwd and error.filename == server.cwd:
                raise NotSent(f"There is no folder {server.cwd!r}. Check its cwd") from None
            if error.filename != server.command:
                raise
            raise NotSent(
                f"There is no command {server.command!r}. Check the PATH, and put arguments in args"
            ) from None
        finally:
            # The SDK lets be whatever a server that exits has left running.
            if group and sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)
            for _ in range(50):
                if reading.is_alive():
                    await asyncio.sleep(0.01)

    def _read_stderr(self, source: int) -> None:
        with open(source, encoding="utf-8", errors="replace") as lines:
            while line := lines.readline(10_000):
                if line.strip():
                    self.stderr.append(line.rstrip())


def _child_with(tag: str) -> int | None:
    """The SDK starts the server as the leader of a process group, and does not say which."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.environ().get(_TAG) == tag:
                return child.pid
    return None
