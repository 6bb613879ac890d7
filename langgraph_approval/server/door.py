"""What stands between a browser and the routes: the session cookie, and the guards against other sites."""

from urllib.parse import quote, unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Match, Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "approvals_session"
MAX_TOKEN = 3900
"""Browsers drop a cookie of more than 4,096 bytes without a word."""
_MAX_BODY = 256_000
"""FastAPI parses a body on the event loop, before it asks who sent it. Only a decision may be larger."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Door(Mount):
    """A route and not a middleware, because `enable_custom_route_auth` wraps `self.app` and this must come first."""

    def __init__(self, path: str, api: ASGIApp, page: ASGIApp, token_header: str) -> None:
        super().__init__(path, api, name="approvals", max_body_size=_MAX_BODY)
        self._page, self._token_header = page, token_header.lower()

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope["type"] != "http":
            return Match.NONE, {}
        # A mounted app expects the whole path, which FastAPI(root_path=...) behind a proxy does not give it.
        root, path = scope.get("root_path", ""), scope["path"]
        path = path if path.startswith(f"{root}/") else root + path
        # It also matches without the last slash, which a LangGraph server's own catch-all route would take.
        match, child = super().matches({**scope, "path": f"{path}/"})
        return match, child and {**child, "path": path}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection, app = HTTPConnection(scope), self.app
        if not (path := scope["path"].removeprefix(scope["root_path"])):
            query = scope["query_string"].decode("latin-1")
            app = RedirectResponse(f"./{self.path.rpartition('/')[2]}/?{query}".removesuffix("?"))
        elif not path.startswith("/api/"):
            app = self._page  # It holds no data, and it is where a person signs in.
        elif _from_another_site(connection):
            app = JSONResponse({"detail": "Pages of other sites cannot use this API. Open the console itself."}, 403)
        elif token := token_of(connection):
            value = f"Bearer {token}" if self._token_header == "authorization" else token
            MutableHeaders(scope=scope).setdefault(self._token_header, value)
        await app(scope, receive, with_headers)


def _from_another_site(connection: HTTPConnection) -> bool:
    """Asks the browser itself, because a server's CORS settings may let any page send any header."""
    if site := connection.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = connection.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != connection.headers.get("host")


def token_of(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else unquote(connection.cookies.get(COOKIE, ""), "latin-1")


def set_session(request: Request, response: Response, token: str | None) -> None:
    """Keep the token where scripts cannot read it. The server checks it again on every call."""
    # Behind a proxy that ends TLS, only the browser knows the scheme and the path. Without a path, a cookie goes to
    # the folder of the address that set it, which is this API and none of the server's own routes.
    secure = "https" in (request.url.scheme, urlsplit(request.headers.get("origin", "")).scheme)
    value, age = (quote(token, "", "latin-1"), None) if token else ("", 0)
    response.set_cookie(COOKIE, value, age, path=None, secure=secure, httponly=True, samesite="strict")
