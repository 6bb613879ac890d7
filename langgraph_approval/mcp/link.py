"""One user's connection to one server, through all its sessions. Its coroutines run on the worker's loop."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakMethod, WeakSet

from mcp import ClientSession, McpError, types
from pydantic import ValidationError

from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.mcp.account import Account
from langgraph_approval.mcp.connections import Connection
from langgraph_approval.mcp.errors import Changed, NoAnswer, NotSent, SessionEnded, SignInNeeded, cause
from langgraph_approval.mcp.http import Http
from langgraph_approval.mcp.masking import Masking
from langgraph_approval.mcp.names import tool_name
from langgraph_approval.mcp.session import Session, end
from langgraph_approval.mcp.status import Authorization, ServerState, ServerStatus
from langgraph_approval.mcp.stdio import Stdio
from langgraph_approval.rules.text import shorten

_IDLE = 30 * 60
"""Seconds after which a named user's unused session is closed. A server would otherwise gather one for every user."""

_links: "WeakSet[Link]" = WeakSet()


class Link:
    def __init__(self, connection: Connection, account: Account | None, user: str | None, timeout: float) -> None:
        self.connection = connection
        self.account = account
        self.definitions: dict[str, types.Tool] = {}
        """As last listed. They outlast a sign-in that lapses, so that a paused call still finds its tool."""
        self.followers: dict[str, WeakMethod[Callable[[types.Tool], None]]] = {}
        """Told each tool's definition after a listing. Weak, so that an open link does not keep its owner alive."""
        self.failure: Exception | None = None
        self.refused_call: SignInNeeded | None = None
        """A server may list its tools for anyone, and want a sign-in or a wider scope only for a call."""
        self.is_untried = True
        self._masking = Masking(connection)
        self._timeout = timeout
        self._idle = None if user is None else _IDLE
        self._reported: dict[str, Any] = {}
        self._sessions: list[Session] = []
        """The last is the current one. The others are closing."""
        self._loading: asyncio.Task[None] | None = None
        self._listed: Session | None = None
        self._is_stale = False
        _links.add(self)

    @property
    def is_usable(self) -> bool:
        return self.failure is None or isinstance(self.failure, SignInNeeded)

    async def load(self, *, patient: bool = True) -> None:
        """Connect if need be, and list the tools. Without patience, a server that hung last time is not waited for."""
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._load())
        if patient or not isinstance(self.failure, TimeoutError):
            await asyncio.wait([self._loading])

    async def call(self, tool: types.Tool, args: dict[str, Any], patience: float) -> types.CallToolResult:
        """Raises `NotSent`, `NoAnswer`, or `McpError` for the server's own error. All are free of secrets."""
        try:
            # The SDK would send infinity as null, and end the whole session over half a surrogate pair.
            json.dumps(args, allow_nan=False, ensure_ascii=False, default=str).encode()
        except ValueError:
            raise NotSent("An argument is an infinite number or is not valid Unicode") from None
        try:
            try:
                return await self._call(tool, args, patience)
            except SessionEnded:  # The only second attempt, since the first certainly did nothing.
                return await self._call(tool, args, patience)
        except (NotSent, NoAnswer, McpError) as error:
            error.args = (self.hide(str(error)),)
            raise

    async def _call(self, tool: types.Tool, args: dict[str, Any], patience: float) -> types.CallToolResult:
        session = await self._ready()
        if (current := self.definitions.get(tool.name)) is None:
            raise Changed(f"It no longer offers {tool.name!r} to this user")
        if current is not tool and _meaning(current) != _meaning(tool):
            raise Changed(
                f"It has changed {tool.name!r} since the tool was loaded, or lists it otherwise for this user"
            )
        # Not `call_tool`, which spends milliseconds compiling the output schema anew for every result.
        params = types.CallToolRequestParams(name=tool.name, arguments=args)
        request = types.ClientRequest(types.CallToolRequest(params=params))
        try:
            async with asyncio.timeout(patience):
                result = await session.ask(lambda client: client.send_request(request, types.CallToolResult))
        except TimeoutError:
            self.failure = NoAnswer(f"It did not answer within {patience:g} s")
            raise copy(self.failure) from None
        except ValidationError:
            raise NoAnswer("Its answer was not a tool's result") from None
        except (NotSent, NoAnswer) as error:
            # Copies, because the original's traceback would keep the caller's run alive.
            self.failure = copy(error)
            if isinstance(error, SignInNeeded):
                self.refused_call = copy(error)
            raise
        self.refused_call = None
        for block in result.content if result.isError else ():
            if isinstance(block, types.TextContent):  # Servers pass exceptions on, which may quote a URL or a header.
                block.text = self.hide(block.text, only_credentials=True)
        return result

    async def _ready(self) -> Session:
        """A session, once `definitions` are its own."""
        is_new = not self._sessions or self._sessions[-1] is not self._listed or self._sessions[-1].is_over
        if is_new or self._is_stale or self.failure:
            await self.load()
            if isinstance(self.failure, SignInNeeded):
                raise copy(self.failure)
            if self.failure or not self._sessions:
                raise NotSent(self._error() or "It was closed")
        return self._sessions[-1]

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
        sessions, self._sessions, self._loading = self._sessions, [], None
        await end(sessions)
        if self.account:
            await self.account.settle()

    def hide(self, value: Any, *, only_credentials: bool = False) -> Any:
        tokens = list(self.account.secrets) if self.account else ()
        return self._masking.hide(value, tokens, only_credentials=only_credentials)

    def status(self, *, enabled: bool) -> ServerStatus:
        """Safe from any thread."""
        session = next(reversed(self._sessions), None)
        state: ServerState = "loading" if self.is_untried else "enabled"
        authorization: Authorization = "connected" if self.account and self.account.signed_in else "not_required"
        if self.refused_call or (self.account and self.account.has_lapsed):
            authorization = "not_connected"
        error = self._error()
        if isinstance(self.failure, SignInNeeded):
            state, authorization = "auth_required", "not_connected"
        elif error:
            state = "error"
        elif state == "enabled" and session and session.is_lost:
            state, error = "error", "It closed the connection. The next call makes a new one"
        name, shows_tools = self.connection.name, enabled and self.is_usable
        debug = {"reported": self._reported, "stderr": list(session.transport.stderr) if session else []}
        return ServerStatus(
            name=name,
            transport=self.connection.transport,
            state=state if enabled else "disabled",
            authorization=authorization,
            error=f"{error.rstrip('.')}." if error and enabled else None,
            tools=tuple(tool_name(name, each) for each in self.definitions) if shows_tools else (),
            debug={"connection": self._masking.connection(), **self.hide(debug)},
        )

    def _error(self) -> str | None:
        if self.failure is None:
            return None
        session = next(reversed(self._sessions), None)
        last_words = " ".join(list(session.transport.stderr)[-5:]) if session and session.is_over else ""
        text = cause(self.failure) + (f". Its last output was: {last_words}" if last_words else "")
        return shorten(self.hide(text), 1000).rstrip(".")

    async def _load(self) -> None:
        if self._is_stale:
            self._is_stale, self._listed = False, None
        try:
            try:
                async with asyncio.timeout(self._timeout):
                    listed = await self._list()
            except TimeoutError:
                raise TimeoutError(f"It did not answer within {self._timeout:g} s") from None
            if self.account and self.account.signed_in and (listed != self.definitions or self.failure):
                await self.account.keep_tools(list(listed.values()))
            self.definitions, self.failure, self._listed = listed, None, self._sessions[-1]
        except Exception as error:
            if isinstance(error, SignInNeeded) and self.account:
                with suppress(LedgerError, OSError, ValueError):
                    self.definitions = {tool.name: tool for tool in await self.account.kept_tools()}
            self.failure = error
        self.is_untried = False
        for name, definition in self.definitions.items():
            if name in self.followers and (follow := self.followers[name]()):
                follow(definition)

    async def _list(self) -> dict[str, types.Tool]:
        if self.connection.problem:
            raise NotSent(self.connection.problem)
        if self._sessions and not (session := self._sessions[-1]).is_over:
            if session.is_busy and session is self._listed and not self.failure:
                return self.definitions  # Many servers answer nothing while a call runs.
            try:
                return await session.ask(_all_tools)
            except asyncio.CancelledError:
                if not session.is_busy:
                    session.stop()  # It hangs, so the next load starts it afresh.
                raise
            except (SessionEnded, NoAnswer):
                session.stop()  # Listing changes nothing, so it can be repeated.
        options = self.connection.options.get("session_kwargs", {})
        handler = {"message_handler": partial(self._hear, options.get("message_handler"))}
        connection = replace(self.connection, options=self.connection.options | {"session_kwargs": options | handler})
        transport = Stdio(connection) if connection.transport == "stdio" else Http(connection, self.account)
        session = Session(transport, self._idle)
        self._sessions = [*(each for each in self._sessions if not each.holder.done()), session]
        try:
            reported = await session.ask(ClientSession.initialize)
        except BaseException as error:
            session.stop()
            if isinstance(error, Exception) and session.is_lost:
                await end([session])  # By then its last output has been read.
            raise
        self._reported = reported.model_dump(mode="json", by_alias=True, exclude_none=True)
        return await session.ask(_all_tools)

    async def _hear(self, users_handler: Callable[[Any], Any] | None, message: Any) -> None:
        if isinstance(getattr(message, "root", None), types.ToolListChangedNotification):
            self._is_stale = True
        if users_handler:
            await users_handler(message)


def _after_fork() -> None:
    """The sessions stay the parent's, since their loop does not run here. The next call makes a new one."""
    for link in _links:
        link._sessions, link._loading = [], None
        if link.account:
            link.account.refreshing = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _meaning(tool: types.Tool) -> object:
    """All that a verdict or a grant rests on."""
    return tool.description, tool.inputSchema, tool.annotations and tool.annotations.readOnlyHint


async def _all_tools(client: ClientSession) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    params = None
    while True:  # The timeout ends a list that has no end.
        try:
            page = await client.list_tools(params=params)
        except McpError as error:
            if error.error.code == types.METHOD_NOT_FOUND:  # It offers only prompts or resources.
                return tools
            raise
        tools |= {tool.name: tool for tool in page.tools}
        if not page.nextCursor:
            return tools
        params = types.PaginatedRequestParams(cursor=page.nextCursor)
