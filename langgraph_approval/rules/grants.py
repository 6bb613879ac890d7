"""Remembered approvals, in the form that the checkpoint keeps."""

import uuid
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, NotRequired, TypedDict

from langgraph_approval.rules.arguments import comparable, digest
from langgraph_approval.rules.words import Remember

VERSION = 1


class StoredGrant(TypedDict):
    """One grant. Its id is a digest of what it covers, so the arguments are not kept."""

    version: int
    tool: str
    scope: Remember
    label: str
    expires_at: float | None
    mode: str
    mode_changes: int
    thread_id: NotRequired[str | None]
    """Added as it is saved. A node's cache, or a copy of the thread, could otherwise carry it elsewhere."""


class Period(NamedTuple):
    """A stretch of a thread in one mode. A grant ends with the period in which it was given."""

    mode: str
    changes: int


def grant_id(agent: str | None, definition: str, args: Mapping[str, Any] | None) -> str:
    """The id of the grant for these arguments or, without arguments, for the whole tool.

    Arguments that cannot be compared get an id that nothing matches, so they are asked about again.
    """
    if args is None:
        return _whole_tool(agent, definition)
    return digest([_whole_tool(agent, definition), args]) if comparable(dict(args)) else uuid.uuid4().hex


@lru_cache(maxsize=4096)
def _whole_tool(agent: str | None, definition: str) -> str:
    return digest([agent, definition])


def in_force(grant: Mapping[str, Any] | None, period: Period, now: float) -> bool:
    return (
        grant is not None
        and grant.get("version") == VERSION
        and (grant["mode"], grant["mode_changes"]) == period
        and (grant["expires_at"] is None or now < grant["expires_at"])
    )
