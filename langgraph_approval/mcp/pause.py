"""The pause of an approved call whose user has to sign in first."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Command, interrupt

from langgraph_approval.gate.host import interrupts_in, part_of

_TYPE = "mcp_sign_in"
_VERSION = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class SignInRequest:
    """A call that keeps its approval and waits. It has not reached its server."""

    id: str
    server: str
    user: str | None
    tool: str
    message: str

    def retry(self) -> Command[Any]:
        """Send the call, once the user has signed in. If they have not, it pauses again."""
        return Command(resume={self.id: {"type": "retry"}})

    def reject(self) -> Command[Any]:
        """Give the call up, and tell the model that it did not run."""
        return Command(resume={self.id: {"type": "reject"}})


def pending_sign_ins(source: object) -> list[SignInRequest]:
    """The calls that wait for a sign-in, in anything that `pending` takes."""
    found = {}
    for each in interrupts_in(source):
        value, key = part_of(each, "value"), part_of(each, "id")
        if isinstance(value, Mapping) and value.get("type") == _TYPE:
            if value["version"] != _VERSION:
                raise ValueError(f"This pause has version {value['version']!r}. Upgrade langgraph-approval to read it.")
            found[key] = SignInRequest(id=key, **{name: value[name] for name in ("server", "user", "tool", "message")})
    return list(found.values())


def next_pause(server: str, user: str | None, tool: str) -> GraphInterrupt | None:
    """Read the answers to the call's earlier pauses. Returns the pause to raise if need be, or None if it was given up.

    This comes before the call is tried, or one that was given up would run if the user had signed in meanwhile.
    """
    message = f"{tool} is approved and has not run. Sign in to {server}, then resume."
    value = {"type": _TYPE, "version": _VERSION, "server": server, "user": user, "tool": tool, "message": message}
    try:
        while not _rejects(interrupt(value)):
            pass
    except GraphInterrupt as pause:
        return pause
    return None


def _rejects(answer: object) -> bool:
    if isinstance(answer, Mapping) and isinstance(decisions := answer.get("decisions"), list):
        return any(map(_rejects, decisions))
    return answer is False or (answer.get("type") if isinstance(answer, Mapping) else answer) == "reject"
