"""The MCP servers as users hold them."""

import asyncio
import os
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from langchain_core.tools import BaseTool
from mcp import types

from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.mcp import browser, worker
from langgraph_approval.mcp.account import Account
from langgraph_approval.mcp.connections import Source, read_connections
from langgraph_approval.mcp.errors import Changed, NotSent, SignInNeeded
from langgraph_approval.mcp.link import Link
from langgraph_approval.mcp.names import require_distinct
from langgraph_approval.mcp.status import ServerStatus
from langgraph_approval.mcp.store import Files, Store
from langgraph_approval.mcp.tool import McpTool, current_user
from langgraph_approval.rules.words import suggest

if TYPE_CHECKING:
    from langgraph_approval.ledger.ledger import Ledger


class McpServers:
    """Connects to MCP servers, holds the connections, and gives their tools to sync and async agents alike.

    Use it as a context manager, or keep it for as long as the process lives. It works from any task, loop or thread.
    Each user has a connection of their own to an HTTP server; a stdio server is one process for all.

    Args:
        connections: The dict that `MultiServerMCPClient` takes, or the path of an `mcpServers` JSON file.
        gate: Servers that it disables are not started, and their status says so.
        timeout: Seconds that each server has to start and list its tools.
        call_timeout: Seconds that a call has to answer.
        token_dir: Where tokens are kept. By default `APPROVAL_TOKEN_DIR`, or the user's state folder.
        ledger: Keep tokens there instead, encrypted with `key`.
        key: At least 32 random characters. By default `APPROVAL_TOKEN_KEY`.
    """

    def __init__(
        self,
        connections: Source,
        *,
        gate: GateCore | None = None,
        timeout: float = 30,
        call_timeout: float = 300,
        token_dir: str | os.PathLike[str] | None = None,
        ledger: "Ledger | None" = None,
        key: str | None = None,
    ) -> None:
        self._connections = read_connections(connections)
        self._gate = gate
        self._timeout, self._call_timeout = timeout, call_timeout
        self._store = _store(token_dir, ledger, key)
        self._links: dict[tuple[str, str | None], Link] = {}
        self._tools: dict[Link, dict[str, McpTool]] = {}
        self._entered: list[None] = []
        self._closed = False
        # Running a notebook's cell again drops the old object, and its servers must go with it.
        weakref.finalize(self, _abandon, self._links).atexit = False

    async def tools(self, *, user: str | None = None) -> list[BaseTool]:
        """The tools that the servers list for this user now. Whoever calls one does so on their own connection."""
        links = await self._load(self._connections, user, patient=False)
        tools: list[BaseTool] = await worker.run(self._tools_of(links))
        require_distinct(tools)
        return tools

    async def load(self, *, user: str | None = None) -> dict[str, ServerStatus]:
        """Try every server again, wait for them all, and return their status."""
        await self._load(self._connections, user)
        return self.status(user=user)

    def status(self, *, user: str | None = None) -> dict[str, ServerStatus]:
        """How each server stands for this user, without waiting. One that was never tried starts loading."""
        found = {}
        for name in self._connections:
            link, enabled = self._link(name, user or current_user()), self._is_enabled(name) and not self._closed
            if enabled and link.is_untried:
                worker.submit(self._start(link))
            found[name] = link.status(enabled=enabled)
        return found

    async def connect(
        self,
        server: str,
        *,
        user: str | None = None,
        open_url: browser.OpenUrl = browser.open_browser,
        redirect_uri: str | None = None,
        timeout: float = 300,  # noqa: ASYNC109
    ) -> ServerStatus:
        """Sign this user in, unless they are signed in or the server needs none. Returns once they are back.

        `open_url`, plain or async, is given the sign-in URL. The browser comes back to a loopback port. For one on
        another machine, give `redirect_uri`, and have `open_url` return the address at which the browser arrived.
        """
        link = self._link(server, user or current_user())
        if not self._is_enabled(server):
            raise ValueError(f"MCP server {server!r} is disabled. Enable it first.")
        await self._load([server], user)
        refusal = link.failure if isinstance(link.failure, SignInNeeded) else link.refused_call
        if link.account and (refusal or not (link.failure or link.account.signed_in)):
            await browser.sign_in(link.account, refusal, open_url, redirect_uri, timeout)
            await self._reload(link, user)
        return link.status(enabled=True)

    async def disconnect(self, server: str, *, user: str | None = None) -> ServerStatus:
        """Close this user's connection, forget their tokens, and ask the server to revoke them."""
        link = self._link(server, user or current_user())
        if link.account is None:
            raise ValueError(f"MCP server {server!r} has no sign-in to forget. To turn it off, disable it.")
        await worker.run(link.close())
        await worker.run(link.account.forget())
        await self._reload(link, user)
        return link.status(enabled=self._is_enabled(server))

    def close(self) -> None:
        """Close all connections, and return once the child processes are gone. Loading again reopens them."""
        self._close().result()

    async def aclose(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._close()))

    def __enter__(self) -> Self:
        self._entered.append(None)
        self._closed = False
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_last_out():
            self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        if self._is_last_out():
            await self.aclose()

    def __repr__(self) -> str:
        return f"McpServers({list(self._connections)})"

    def _is_last_out(self) -> bool:
        """A graph factory may enter one object for many runs at once."""
        self._entered.pop()
        return not self._entered

    def _is_enabled(self, name: str) -> bool:
        rules = self._gate.rules.servers.get(name) if self._gate else None
        return self._connections[name].enabled and (rules is None or rules.enabled)

    def _link(self, name: str, user: str | None) -> Link:
        if name not in self._connections:
            raise ValueError(f"There is no MCP server {name!r}. {suggest(name, self._connections)}")
        connection = self._connections[name]
        key = name, str(user) if user and connection.transport == "http" else None
        if link := self._links.get(key):
            return link
        account = Account(self._store, connection, key[1]) if connection.signs_in else None
        return self._links.setdefault(key, Link(connection, account, key[1], self._timeout))

    async def _load(self, names: Iterable[str], user: str | None, *, patient: bool = True) -> list[Link]:
        self._closed = False
        links = [self._link(name, user or current_user()) for name in names if self._is_enabled(name)]
        await asyncio.gather(*(asyncio.wrap_future(worker.submit(link.load(patient=patient))) for link in links))
        return links

    async def _reload(self, link: Link, user: str | None) -> None:
        await worker.run(link.close())
        link.refused_call = None
        await self._load([link.connection.name], user)

    async def _start(self, link: Link) -> None:
        if link.is_untried and not self._closed:
            await link.load()

    async def _tools_of(self, links: Iterable[Link]) -> list[BaseTool]:
        found: list[BaseTool] = []
        for link in links:
            server, send = link.connection.name, partial(self._send, link)
            known = self._tools.setdefault(link, {})
            for name, definition in link.definitions.items() if link.is_usable else ():
                if name not in known:
                    known[name] = McpTool.of(server, definition, send)
                    link.followers[name] = weakref.WeakMethod(known[name].follow)
                found.append(known[name])
        return found

    async def _send(
        self, source: Link, user: str | None, tool: types.Tool, args: dict[str, Any]
    ) -> types.CallToolResult:
        """`source` is the link that listed the tool. The call takes the user's own."""
        name = source.connection.name
        if self._closed:
            raise SetupError(f"MCP server {name!r} is closed. Run the agent inside the `with McpServers(...)` block.")
        if not self._is_enabled(name):
            raise NotSent("It is disabled")
        link = self._link(name, user)
        try:
            return await link.call(tool, args, self._call_timeout)
        except Changed:
            if source is not link:
                await source.load()  # So that the tool follows, if it has changed for everyone.
            raise

    def _close(self) -> Future[None]:
        self._closed = True
        return worker.submit(_close_all(self._links))


def _store(folder: str | os.PathLike[str] | None, ledger: "Ledger | None", key: str | None) -> Store:
    if ledger is None:
        if key is not None:
            raise ValueError("key= encrypts tokens in the ledger. Pass ledger= too.")
        return Files(folder)
    if isinstance(ledger, str) or folder:
        raise TypeError("Pass either ledger=Ledger(url) or token_dir=.")
    from langgraph_approval.ledger.sealed import Sealed

    return Sealed(ledger.database, key or os.environ.get("APPROVAL_TOKEN_KEY", ""))


async def _close_all(links: dict[Any, Link]) -> None:
    await asyncio.gather(*(link.close() for link in list(links.values())))


def _abandon(links: dict[Any, Link]) -> None:
    if links:
        worker.submit(_close_all(links))
