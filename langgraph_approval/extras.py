"""Optional dependencies are imported on first use, and a missing one names its install command."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of the libraries that an extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs {error.name!r}, which is not installed. "
            f"Run: pip install 'langgraph-approval[{extra}]'",
            name=error.name,
        ) from error
