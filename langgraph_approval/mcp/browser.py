"""Signing in: the user's trip through the browser and back."""

import asyncio
import inspect
import sys
import webbrowser
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx
from mcp.client.auth import OAuthFlowError, OAuthRegistrationError

from langgraph_approval.mcp.account import Account
from langgraph_approval.mcp.errors import SignInNeeded, cause
from langgraph_approval.mcp.oauth import OAuth
from langgraph_approval.rules.text import shorten, visible

OpenUrl = Callable[[str], object]
"""Shows the sign-in URL; plain or async. It may return the address to which the browser was sent back."""


def open_browser(url: str) -> None:
    print(f"Sign in at {visible(url)}", file=sys.stderr)
    webbrowser.open(url)


async def sign_in(
    account: Account, refusal: SignInNeeded | None, open_url: OpenUrl, redirect_uri: str | None, patience: float
) -> None:
    """Store the user's tokens, unless the server has no sign-in. Without `redirect_uri`, listen on loopback."""
    name, given = account.connection.name, account.connection.options.get("oauth", {})
    trip = _Trip(open_url, listens=redirect_uri is None)
    way_back = nullcontext(redirect_uri) if redirect_uri else trip.listen(int(given.get("callback_port", 0)))
    try:
        async with way_back as address, account.http() as http, asyncio.timeout(patience):
            signed_in = await OAuth.starting(account.url, address, given, http).sign_in(refusal, trip.visit)
    except TimeoutError:
        raise TimeoutError(f"Nobody signed in to {name!r} within {patience:g} s. Connect again.") from None
    except OAuthRegistrationError as error:
        raise ConnectionError(
            f"MCP server {name!r} does not let this client register ({shorten(cause(error), 200)}). "
            'Register it with the provider and set "oauth": {"client_id": ...}, or put a key in "headers".'
        ) from None
    except (OAuthFlowError, httpx.HTTPError) as error:
        raise ConnectionError(f"Signing in to {name!r} failed: {shorten(cause(error), 300)}. Connect again.") from None
    if signed_in:
        await account.keep(signed_in)


class _Trip:
    def __init__(self, open_url: OpenUrl, *, listens: bool) -> None:
        self._open_url = open_url
        self._listens = listens
        self._state: str | None = None
        self._back: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def visit(self, url: str) -> tuple[str, str | None]:
        self._state = _query(url)["state"]
        showing = asyncio.create_task(self._show(url))
        try:
            either: list[asyncio.Future[Any]] = [showing, self._back]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not self._back.done():
                await showing
            query = await self._back
        finally:
            showing.cancel()
        if "code" not in query:
            raise OAuthFlowError(f"the server said {query.get('error_description') or query.get('error')!r}")
        return query["code"], query["state"]

    async def _show(self, url: str) -> None:
        shown = await asyncio.to_thread(self._open_url, url)
        address = await shown if inspect.isawaitable(shown) else shown
        address = address.strip() if isinstance(address, str) and address != url else ""
        if self._arrive(address):
            return
        if address.startswith(("http://", "https://")):
            raise ValueError("That address is not where this sign-in ended. Connect again, and copy all of it.")
        if not self._listens:
            raise ValueError("With redirect_uri, open_url must return the address to which the browser was sent back.")

    def _arrive(self, address: str) -> bool:
        """Browsers also ask for icons, and an old tab may come back. Only this sign-in's own state counts."""
        query = _query(address)
        ours = self._state is not None and query.get("state") == self._state and bool(query.keys() & {"code", "error"})
        if ours and not self._back.done():
            self._back.set_result(query)
        return ours

    @asynccontextmanager
    async def listen(self, port: int) -> AsyncIterator[str]:
        try:
            server = await asyncio.start_server(self._answer, "127.0.0.1", port)
        except OSError as error:
            raise ConnectionError(
                f"The browser cannot come back to port {port} ({error.strerror}). Free it, or change callback_port."
            ) from None
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/callback"
        finally:
            server.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError):
            _, target, _ = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 30)).decode("latin-1").split(" ", 2)
            status, text = ("200 OK", "You can close this tab.") if self._arrive(target) else ("404 Not Found", "")
            head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{text}".encode())
        writer.close()


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))
