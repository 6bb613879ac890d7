"""The right to act on a request's decision, which only one resume gets."""

from dataclasses import dataclass
from typing import Literal

ClaimState = Literal["running", "done", "failed"]


@dataclass(frozen=True, slots=True)
class Claim:
    """What is known of the resume that holds a claim. One whose process died counts as failed."""

    state: ClaimState
    since: float
