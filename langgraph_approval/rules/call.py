"""A call, and what the rules know about its tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph_approval.rules.words import Effect


@dataclass(frozen=True, slots=True)
class ToolInfo:
    """What a tool's author, or whoever loaded it, says about it."""

    name: str
    server: str | None = None
    name_on_server: str | None = None
    """The name without the server's prefix, which `Server(tools=)` uses."""
    effect: Effect | None = None
    read_only_hint: bool = False
    """The server's own claim, which counts only if the server is trusted."""
    secret: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Call:
    """What a condition sees."""

    tool: str
    args: Mapping[str, Any] = field(default_factory=dict)
    """As the tool will receive them: coerced, with defaults, and with nested models as dicts."""
    server: str | None = None
    agent: str | None = None
    """The name of the gate's agent, also when a subagent under it is calling."""
    user: str | None = None
