"""Remembered approvals, in the form that the checkpoint keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from langgraph_approval.rules.arguments import digest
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


class Period(NamedTuple):
    """A stretch of a thread in one mode. A grant ends with the period in which it was given."""

    mode: str
    changes: int


def grant_id(agent: str | None, definition: str, args: Mapping[str, Any] | None) -> str:
    """The id of the grant for these arguments or, without arguments, for the whole tool."""
    return digest([agent, definition, args])


def in_force(grant: Mapping[str, Any] | None, period: Period, now: float) -> bool:
    return (
        grant is not None
        and grant.get("version") == VERSION
        and (grant["mode"], grant["mode_changes"]) == period
        and (grant["expires_at"] is None or now < grant["expires_at"])
    )
