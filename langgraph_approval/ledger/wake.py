"""What it takes to resume a request's run as its requester."""

import secrets
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Wake(BaseModel):
    """Kept beside a request, and never shown with it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    key: str = Field(default_factory=lambda: secrets.token_hex(16))
    """Proves to the gate that the inbox sent the resume, so that the run may act as the requester."""
    run_id: str | None = None
    """The run that used the key. Others in the thread can read the key from that run, so it works only once."""
    requester: str | None
    checkpoint_id: str
    """Where the thread paused. Once the thread is past it, the request was left behind."""
    assistant_id: str | None
    configurable: dict[str, Any]
    context: Any
    is_async: bool = False
    one_at_a_time: bool
    """Whether its siblings wait without an interrupt, as they do for id-less clients."""

    def with_new_key(self) -> "Wake":
        return Wake(**self.model_dump(exclude={"key", "run_id"}))

    def answer(self) -> dict[str, str]:
        """The resume value. It decides nothing: the gate reads the decision from the ledger."""
        return {"type": "wake", "key": self.key}
