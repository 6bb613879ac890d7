"""How one server stands for one user."""

from dataclasses import dataclass, field
from typing import Any, Literal

ServerState = Literal["loading", "enabled", "disabled", "error", "auth_required"]
Authorization = Literal["connected", "not_connected", "not_required"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerStatus:
    """A snapshot that holds no secrets. Much of its text comes from the server, so show it as text only."""

    name: str
    transport: str
    state: ServerState
    authorization: Authorization = "not_required"
    """Whether the user is signed in. It stays `connected` while the server is down."""
    error: str | None = None
    """The cause of `error` or `auth_required`."""
    tools: tuple[str, ...] = ()
    """As the model knows them, with the prefix."""
    debug: dict[str, Any] = field(default_factory=dict, repr=False)
    """Plain JSON: the `connection`, what the server `reported` when it connected, and the end of its `stderr`."""
