"""The steps of OAuth, taken one at a time by the SDK's client.

Attached to a connection, that client would hold a lock across every call and open a browser in the middle of a run.
After a restart it would not refresh, because it stores neither the token's expiry nor the token endpoint.
"""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from contextvars import ContextVar
from typing import Any, Literal, Self

import httpx
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import (
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthMetadata,
    OAuthToken,
    ProtectedResourceMetadata,
)
from pydantic import AnyUrl, BaseModel, ConfigDict, Field

from langgraph_approval.mcp.errors import NotSent, SignInNeeded

_EARLY = 30
"""Seconds before its expiry at which a token is refreshed."""

# The SDK logs a traceback for each failure that it raises, and one about a malformed token quotes the token.
_signing_in: ContextVar[bool] = ContextVar("mcp_signing_in", default=False)
logging.getLogger(OAuthClientProvider.__module__).addFilter(lambda record: not (record.exc_info and _signing_in.get()))


class SignIn(BaseModel):
    """All that one user's sign-in to one server leaves behind."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    version: Literal[1] = 1
    tokens: OAuthToken = Field(repr=False)
    client: OAuthClientInformationFull = Field(repr=False)
    issuer: OAuthMetadata | None
    resource: ProtectedResourceMetadata | None
    refresh_at: float | None
    has_lapsed: bool = False
    """The server will not renew it."""
    refreshing_until: float = 0
    """Whoever set it is refreshing. Others wait, since a refresh token may be good for one use only."""

    @property
    def is_due(self) -> bool:
        return bool(self.tokens.refresh_token) and time.time() >= (self.refresh_at or math.inf)


class _Discard:
    """Stands in for the SDK's storage. The outcome is read from its context instead."""

    async def _nothing(self, *_: Any) -> None:
        return None

    get_tokens = set_tokens = get_client_info = set_client_info = _nothing


class OAuth(OAuthClientProvider):
    def __init__(self, url: str, client: OAuthClientMetadata, http: httpx.AsyncClient) -> None:
        storage: Any = _Discard()
        super().__init__(url, client.model_copy(), storage)
        self._initialized = True
        self._http = http
        if isinstance(client, OAuthClientInformationFull):
            self.context.client_info = client

    @classmethod
    def starting(cls, url: str, redirect_uri: str, given: Mapping[str, str], http: httpx.AsyncClient) -> Self:
        """With the `given` client, or else one that is registered on the way."""
        secret = given.get("client_secret")
        client = OAuthClientMetadata(
            client_name="langgraph-approval",
            redirect_uris=[AnyUrl(redirect_uri)],
            token_endpoint_auth_method="client_secret_post" if secret else "none",
        )
        if "client_id" in given:
            client = OAuthClientInformationFull(**dict(client), client_id=given["client_id"], client_secret=secret)
        return cls(url, client, http)

    @classmethod
    def continuing(cls, url: str, sign_in: SignIn, http: httpx.AsyncClient) -> Self:
        oauth = cls(url, sign_in.client, http)
        context = oauth.context
        context.current_tokens, context.oauth_metadata = sign_in.tokens, sign_in.issuer
        context.protected_resource_metadata = sign_in.resource
        return oauth

    async def sign_in(
        self, refusal: SignInNeeded | None, visit: Callable[[str], Awaitable[tuple[str, str | None]]]
    ) -> SignIn | None:
        """`visit` takes the sign-in URL and returns the code and state. None means that the server has no sign-in."""
        urls: list[str] = []

        async def note(url: str) -> None:
            urls.append(url)

        self.context.redirect_handler, self.context.callback_handler = note, lambda: visit(urls[-1])
        # The flow starts from a refused request. This one is never sent: it is given the refusal that we had.
        probe = httpx.Request("POST", self.context.server_url)
        challenge = {"WWW-Authenticate": refusal.challenge} if refusal else {}
        response = httpx.Response(refusal.status if refusal else 401, headers=challenge, request=probe)
        async with aclosing(self.async_auth_flow(probe)) as flow, AsyncExitStack() as stack:
            stack.callback(_signing_in.reset, _signing_in.set(True))
            await anext(flow)
            while (request := await flow.asend(response)) is not probe:
                discovering = self.context.protected_resource_metadata is None
                if refusal is None and discovering and "oauth-protected-resource" not in request.url.path:
                    return None
                response = await self._http.send(request, follow_redirects=False)
        return self._outcome(None)

    async def refresh(self) -> SignIn | None:
        """None means that the sign-in has lapsed."""
        kept = self.context.current_tokens.refresh_token if self.context.current_tokens else None
        response = await self._http.send(await self._refresh_token(), follow_redirects=False)
        if response.status_code in (400, 401):
            return None
        if not response.is_success:
            raise NotSent(f"The sign-in could not be refreshed (HTTP {response.status_code}). Try again later")
        try:
            self.context.current_tokens = OAuthToken.model_validate_json(response.content)
        except ValueError:  # Some servers report a refusal with status 200.
            return None
        return self._outcome(kept)

    async def revoke(self) -> None:
        issuer, tokens, client = self.context.oauth_metadata, self.context.current_tokens, self.context.client_info
        if issuer and issuer.revocation_endpoint and tokens and client:
            for token in filter(None, (tokens.refresh_token, tokens.access_token)):
                # An empty field counts as none (RFC 6749), yet servers built on the SDK insist on this one.
                form = {"token": token, "client_id": client.client_id or "", "client_secret": ""}
                form, headers = self.context.prepare_token_auth(form, {})
                await self._http.post(str(issuer.revocation_endpoint), data=form, headers=headers)

    def _outcome(self, refresh_token: str | None) -> SignIn:
        tokens, client = self.context.current_tokens, self.context.client_info
        assert tokens and client
        life = tokens.expires_in
        return SignIn(
            # A server that does not rotate its refresh tokens leaves them out of its answer.
            tokens=tokens.model_copy(update={"refresh_token": tokens.refresh_token or refresh_token}),
            client=client,
            issuer=self.context.oauth_metadata,
            resource=self.context.protected_resource_metadata,
            refresh_at=time.time() + life - min(_EARLY, life / 2) if life else None,
        )
