"""A session over streamable HTTP, in which each request has a fate of its own.

Left alone, the SDK ends the whole session when one request fails, and waits for ever when an answer is cut off.
Here such a request is given an error answer that stands for its fault.
"""

import asyncio
import json
import logging
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpx
from langchain_mcp_adapters.sessions import create_session
from mcp import ClientSession
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.types import INTERNAL_ERROR

from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.mcp.account import Account
from langgraph_approval.mcp.connections import Connection
from langgraph_approval.mcp.errors import NoAnswer, NotSent, SessionEnded, SignInNeeded, cause
from langgraph_approval.mcp.masking import Masking

Send = Callable[[httpx.Request], Awaitable[httpx.Response]]
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.LocalProtocolError, httpx.ProxyError)
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_GOODBYE = 2
"""Seconds that a server is given to hear that the session is over."""

_masking: ContextVar[Masking | None] = ContextVar("mcp_masking", default=None)


def _mask_log(record: logging.LogRecord) -> bool:
    """httpx and the SDK log the URL, in which many services take their key. Only our own sessions' lines change."""
    if masking := _masking.get():
        record.msg, record.args = masking.hide(record.getMessage()), ()
    return True


logging.getLogger("httpx").addFilter(_mask_log)
logging.getLogger("mcp.client.streamable_http").addFilter(_mask_log)


class Http:
    stderr = ()

    def __init__(self, connection: Connection, account: Account | None) -> None:
        self.is_lost = False
        self._options = {key: value for key, value in connection.options.items() if key != "oauth"}
        self._account = account
        self._masking = Masking(connection)
        self._has_key = "oauth" not in connection.options and bool(self._masking.credentials)
        self._mark = secrets.token_hex(8)
        self._faults: dict[str, Exception] = {}

    def fault(self, message: str) -> Exception | None:
        """What an error answer stands for, if it was made here."""
        if message == self._mark:
            return NoAnswer("The connection broke off before the answer came")
        return self._faults.pop(message, None)

    def open(self) -> AbstractAsyncContextManager[ClientSession]:
        def client(**options: Any) -> Any:
            made = self._options.get("httpx_client_factory", create_mcp_http_client)(**options)
            made.send = partial(self._send, made.send)
            return made

        _masking.set(self._masking)  # For the task that holds the session, and those that it starts.
        connection: Any = self._options | {"transport": "streamable_http", "httpx_client_factory": client}
        return create_session(connection)

    async def _send(self, plain: Callable[..., Any], request: httpx.Request, **options: Any) -> httpx.Response:
        send = partial(plain, **options)
        if request.method == "DELETE":
            with suppress(OSError):
                return await asyncio.wait_for(self._exchange(send, request), _GOODBYE)
            return httpx.Response(204, request=request)
        message = json.loads(request.content) if request.method == "POST" else {}
        awaited = message.get("id") if "method" in message else None
        try:
            response = await self._exchange(send, request)
        except (NotSent, NoAnswer) as fault:
            # A broken answer could not be resumed, or the server no longer knows the session.
            self.is_lost |= "last-event-id" in request.headers or (isinstance(fault, SessionEnded) and bool(message))
            if not message:
                raise
            if awaited is None:
                return httpx.Response(202, request=request)
            self._faults[key := f"{self._mark}.{awaited}"] = fault
            return httpx.Response(200, json=_error(awaited, key), request=request)
        if awaited is not None and response.is_success and _is(response, "text/event-stream"):
            events = _EndingWith(response, _error(awaited, self._mark))
            headers = {key: value for key, value in response.headers.items() if key.startswith(("mcp-", "content-t"))}
            return httpx.Response(200, headers=headers, stream=events, request=request)
        return response

    async def _exchange(self, send: Send, request: httpx.Request) -> httpx.Response:
        token = await self._token()
        response = await _attempt(send, request, token)
        if response.status_code == 401 and token and (token := await self._token(refused=token)):
            response = await _attempt(send, request, token)  # The server turned it away, so this is no repeat.
        status, challenge = response.status_code, response.headers.get("www-authenticate", "")
        if status < 400:
            return response
        # A key in another header, or in the URL, was refused by a server that offers no sign-in.
        wrong_key = self._has_key and "bearer" not in challenge.lower()
        if self._account and status == 401 and (self._account.signed_in or self._account.has_lapsed or not wrong_key):
            lapsed = self._account.signed_in or self._account.has_lapsed
            raise SignInNeeded("The sign-in has lapsed" if lapsed else "It needs a sign-in", status, challenge)
        if self._account and status == 403 and "insufficient_scope" in challenge:
            raise SignInNeeded("It needs a sign-in with more permissions", status, challenge)
        answer = f"It answered HTTP {status} {response.reason_phrase}"
        if status in (400, 404) and "mcp-session-id" in request.headers:  # Servers use both for an unknown session.
            raise SessionEnded(answer)
        if status in (401, 403):
            raise NotSent(f"{answer}. Check its credentials")
        raise (NotSent if status < 500 and status not in (408, 499) else NoAnswer)(answer)

    async def _token(self, refused: str | None = None) -> str | None:
        try:
            return await self._account.token(refused) if self._account else None
        except (OSError, LedgerError) as error:
            raise NotSent(cause(error)) from None
        except httpx.HTTPError as error:
            raise NotSent(f"The sign-in could not be refreshed ({cause(error)}). Try again later") from None


async def _attempt(send: Send, request: httpx.Request, token: str | None) -> httpx.Response:
    """The response, read to its end unless it is a stream of events."""
    if token:
        request.headers["Authorization"] = f"Bearer {token}"
    try:
        response = await send(request)
        if not (response.is_success and _is(response, "text/event-stream")):
            await response.aread()
    except _UNSENT as error:
        raise NotSent(f"It cannot be reached ({cause(error)}). Check its url, and that it is running") from None
    except httpx.HTTPError as error:
        raise NoAnswer(f"The connection failed ({cause(error)})") from None
    if response.status_code == 200 and _is(response, "text/html") and request.method == "POST":
        raise NoAnswer("It answered with a web page. Check that the url is its MCP endpoint")
    return response


def _is(response: httpx.Response, kind: str) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(kind))


def _error(request_id: object, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": INTERNAL_ERROR, "message": message}}


class _EndingWith(httpx.AsyncByteStream):
    """A stream of events, and then one more. The SDK stops at the real answer, so it gets there only without one."""

    def __init__(self, response: httpx.Response, last: dict[str, Any]) -> None:
        self._response = response
        self._last = last

    async def __aiter__(self) -> AsyncIterator[bytes]:
        resumable = False
        with suppress(httpx.HTTPError):
            unfinished = bytearray()
            async for chunk in self._response.aiter_bytes():
                # Only whole events go on, since half of one would swallow the last.
                searched = max(0, len(unfinished) - 3)
                unfinished += chunk
                if end := max((found.end() for found in _EVENT_END.finditer(unfinished, searched)), default=0):
                    events = bytes(unfinished[:end])
                    del unfinished[:end]
                    resumable = resumable or events.startswith(b"id:") or b"\nid:" in events
                    yield events
        if not resumable:  # Otherwise the SDK asks the server for the rest.
            yield f"data: {json.dumps(self._last)}\n\n".encode()

    async def aclose(self) -> None:
        await self._response.aclose()
