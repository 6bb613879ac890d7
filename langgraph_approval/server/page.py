"""The console's own files. They hold no data, so they need no sign-in."""

from pathlib import Path

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from langgraph_approval.ui.card import ASSETS

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def console_page() -> ASGIApp:
    """Served from memory: `langgraph dev` raises on file access in the event loop."""
    paths = (path for folder in (ASSETS, Path(__file__).with_name("assets")) for path in folder.iterdir())
    files = {f"/{path.name}": (path.read_bytes(), _TYPES[path.suffix]) for path in paths if path.suffix in _TYPES}
    files["/"] = files["/index.html"]

    async def page(scope: Scope, receive: Receive, send: Send) -> None:
        found = files.get(scope["path"].removeprefix(scope["root_path"]))
        response = Response(found[0], media_type=found[1]) if found else PlainTextResponse("Not Found", 404)
        await response(scope, receive, send)

    return page
