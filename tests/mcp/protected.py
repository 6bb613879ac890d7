"""An OAuth-protected MCP server on the SDK, with its authorization server, on a free loopback port."""

import asyncio
import secrets
import threading
import time

import httpx
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.fastmcp import Context, FastMCP
from mcp.shared.auth import OAuthToken
from starlette.responses import RedirectResponse, Response

from tests.postgres import free_port


class Issuer:
    """Keeps everything in memory. A refresh token is good for one use, unless `rotates` is off."""

    def __init__(self, base):
        self.base, self.rotates = base, True
        self.clients, self.waiting, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.issued, self.refreshed = [], []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.waiting[ticket := secrets.token_hex()] = client, params
        return f"{self.base}/login?ticket={ticket}"

    async def login(self, request):
        client, params = self.waiting.pop(request.query_params["ticket"])
        if user := request.cookies.get("user"):
            fields = params.model_dump(exclude={"state", "scopes"})
            answer = {"code": secrets.token_hex()}
            self.codes[answer["code"]] = AuthorizationCode(
                **answer,
                **fields,
                scopes=params.scopes or [],
                expires_at=time.time() + 60,
                client_id=client.client_id,
                subject=user,
            )
        else:
            answer = {"error": "access_denied"}
        return RedirectResponse(construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer), 302)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code, with_refresh=True)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshed.append(refresh_token.subject)
        if self.rotates:
            del self.refresh[refresh_token.token]
        return self._issue(refresh_token, with_refresh=self.rotates)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)

    def _issue(self, grant, *, with_refresh):
        whose = {"client_id": grant.client_id, "scopes": grant.scopes, "subject": grant.subject}
        access, refresh = secrets.token_hex(), secrets.token_hex() if with_refresh else None
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + 3600, **whose)
        if refresh:
            self.refresh[refresh] = RefreshToken(token=refresh, **whose)
        self.issued += filter(None, (access, refresh))
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class Protected:
    """`posted` holds what its tool really did, as (user, text). `sessions` holds the users seen in each session."""

    def __init__(self, *, auth=True, registration=True, **options):
        self.port = free_port()
        self.base = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.base}/mcp"
        self.issuer = Issuer(self.base)
        self.posted, self.sessions = [], {}
        self.interfere = lambda request, body: None
        """May return a response to send in place of the server's."""
        self._options = options
        if auth:
            self._options["auth_server_provider"] = self.issuer
            self._options["auth"] = AuthSettings(
                issuer_url=self.base,
                resource_server_url=self.url,
                validate_token_resource=False,
                client_registration_options=ClientRegistrationOptions(enabled=registration),
                revocation_options=RevocationOptions(enabled=True),
            )

    def __enter__(self):
        mcp = FastMCP("board", log_level="WARNING", **self._options)
        mcp.custom_route("/login", ["GET"])(self.issuer.login)
        mcp.add_tool(self._post, name="post", description="Post a note.")
        self._app = mcp.streamable_http_app()
        config = uvicorn.Config(
            self._serve, port=self.port, log_config=None, interface="asgi3", loop="asyncio", ws="none"
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._cut)
            self._server.should_exit = True
            self._thread.join()

    def browser(self, user):
        """An `open_url` that signs in as this user, or declines for None."""

        def visit(url):
            with httpx.Client(cookies={"user": user} if user else {}, follow_redirects=True, verify=False) as client:
                client.get(url).raise_for_status()

        return visit

    def expire(self, user, *, for_good=False):
        """End the user's access tokens, and with `for_good` their refresh tokens too."""
        for tokens in (self.issuer.access, self.issuer.refresh)[: 1 + for_good]:
            for key in [key for key, token in tokens.items() if token.subject == user]:
                del tokens[key]

    async def _post(self, text: str, context: Context) -> str:
        user = (token := get_access_token()) and token.subject
        self.posted.append((user, text))
        self.sessions.setdefault(context.request_context.request.headers.get("mcp-session-id"), set()).add(user)
        if text == "cut":
            await asyncio.sleep(0.02)
            self._cut()
        if text == "poll":
            await context.close_sse_stream()
            await asyncio.sleep(0.05)
        if text == "meet":  # Returns only once a second call is running too.
            while self.posted.count((user, text)) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return f"posted as {user}"

    def _cut(self):
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()

    async def _serve(self, scope, receive, send):
        self._loop = asyncio.get_running_loop()
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = [await receive()]
        while received[-1].get("more_body"):
            received.append(await receive())

        async def again():
            return received.pop(0) if received else await receive()

        answer = self.interfere(scope, b"".join(each.get("body", b"") for each in received))
        return await (answer if isinstance(answer, Response) else self._app)(scope, again, send)
