"""One user's sign-in to one server. The store is read for every request, so other processes' changes count at once."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import httpx
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.types import Tool
from pydantic import BaseModel, ValidationError

from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.mcp.connections import Connection
from langgraph_approval.mcp.errors import NotSent
from langgraph_approval.mcp.oauth import OAuth, SignIn
from langgraph_approval.mcp.store import Store
from langgraph_approval.rules.arguments import digest

_PATIENCE = 15
"""Seconds that the authorization server is given for one step."""


class _Listing(BaseModel):
    version: Literal[1] = 1
    tools: list[Tool]


class Account:
    def __init__(self, store: Store, connection: Connection, user: str | None) -> None:
        self.connection = connection
        self.url: str = connection.options["url"]
        self.signed_in = self.has_lapsed = False
        """Both as of the last look at the store."""
        self.secrets: deque[str] = deque(maxlen=8)
        """The latest tokens, to be masked."""
        self._store = store
        # With the URL, so that tokens never follow a name to another server.
        self._key = digest([connection.name, self.url, user])
        self.refreshing: asyncio.Task[str | None] | None = None

    async def token(self, refused: str | None = None) -> str | None:
        """The access token to send, refreshed if it is due or is the one that the server has just `refused`."""
        _, sign_in = await self._read()
        if sign_in is None or sign_in.has_lapsed:
            return None
        token = sign_in.tokens.access_token
        if token != refused and not sign_in.is_due:
            return token
        if self.refreshing is None or self.refreshing.done():
            self.refreshing = asyncio.create_task(self._refresh(token))
        # Cancelled halfway, it would lose the new refresh token after spending the old one.
        return await asyncio.shield(self.refreshing)

    async def settle(self) -> None:
        """Wait until a refresh that is under way has been stored."""
        if self.refreshing:
            await asyncio.wait([self.refreshing])

    async def keep(self, sign_in: SignIn) -> None:
        await asyncio.to_thread(self._store.put, self._key, sign_in.model_dump_json().encode())

    async def forget(self) -> None:
        """Delete the tokens, and ask the server to revoke them if it can be reached."""
        sign_in = None
        with suppress(LedgerError, NotSent):  # What cannot be read can still be deleted.
            _, sign_in = await self._read()
        for key in (self._key, f"{self._key}.tools"):
            await asyncio.to_thread(self._store.delete, key)
        self.signed_in = self.has_lapsed = False
        if sign_in:
            with suppress(httpx.HTTPError):
                async with self.http() as http:
                    await OAuth.continuing(self.url, sign_in, http).revoke()

    async def keep_tools(self, tools: Sequence[Tool]) -> None:
        """A paused call needs its tool after a restart too, and a server lists none once the sign-in has lapsed."""
        listing = _Listing(tools=list(tools)).model_dump_json(by_alias=True)
        await asyncio.to_thread(self._store.put, f"{self._key}.tools", listing.encode())

    async def kept_tools(self) -> list[Tool]:
        stored = await asyncio.to_thread(self._store.get, f"{self._key}.tools")
        return _Listing.model_validate_json(stored).tools if stored else []

    def http(self) -> httpx.AsyncClient:
        """A client for the authorization server, which must not get the MCP server's headers."""
        factory = self.connection.options.get("httpx_client_factory", create_mcp_http_client)
        client: httpx.AsyncClient = factory(headers=None, timeout=httpx.Timeout(_PATIENCE), auth=None)
        return client

    async def _read(self) -> tuple[bytes, SignIn | None]:
        stored = await asyncio.to_thread(self._store.get, self._key)
        if stored is None:
            self.signed_in = self.has_lapsed = False
            return b"", None
        try:
            sign_in = SignIn.model_validate_json(stored)
        except ValidationError:
            raise NotSent("The stored sign-in is damaged or from a newer release. Disconnect, then connect") from None
        self.signed_in, self.has_lapsed = not sign_in.has_lapsed, sign_in.has_lapsed
        secrets = (sign_in.tokens.access_token, sign_in.tokens.refresh_token, sign_in.client.client_secret)
        self.secrets.extend([secret for secret in secrets if secret and secret not in self.secrets])
        return stored, sign_in

    async def _refresh(self, stale: str) -> str | None:
        while True:
            stored, sign_in = await self._read()
            if sign_in is None or _access_token(sign_in) != stale:
                return _access_token(sign_in)
            if not sign_in.tokens.refresh_token:
                return None
            held = sign_in.model_copy(update={"refreshing_until": time.time() + 2 * _PATIENCE}).model_dump_json()
            if sign_in.refreshing_until < time.time() and await self._swap(stored, held):
                break
            await asyncio.sleep(0.05)
        outcome = sign_in
        try:
            async with self.http() as http:
                fresh = await OAuth.continuing(self.url, sign_in, http).refresh()
                outcome = fresh or sign_in.model_copy(update={"has_lapsed": True})
        finally:
            # A swap, so that it cannot bring back a sign-in that was disconnected meanwhile.
            await self._swap(held.encode(), outcome.model_dump_json())
        return _access_token((await self._read())[1])

    async def _swap(self, old: bytes, new: str) -> bool:
        return await asyncio.to_thread(self._store.swap, self._key, old, new.encode())


def _access_token(sign_in: SignIn | None) -> str | None:
    return sign_in.tokens.access_token if sign_in and not sign_in.has_lapsed else None
