"""What reading and changing rules can refuse."""

from collections.abc import Sequence
from typing import NamedTuple

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""


class Problem(NamedTuple):
    line: int | None
    message: str


class RuleError(ValueError):
    """The rules cannot be used as they are written."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        super().__init__(name, problems)
        self.name, self.problems = name, problems

    def __str__(self) -> str:
        return "\n".join(f"{self.name}{f':{line}' if line else ''}: {message}" for line, message in self.problems)


class Conflict(ValueError):
    """Someone else changed the rules since they were read. Nothing was written."""


class Misplaced(ValueError):
    """A mistake that spans sections, with the one place where it is best fixed."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place
