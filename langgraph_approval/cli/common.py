"""What the commands share: their common options, and printing that keeps untrusted text inert."""

import importlib
import json
import runpy
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.rules.text import visible

if TYPE_CHECKING:
    from langgraph_approval.ledger.ledger import Ledger

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LedgerUrl = Annotated[
    str, typer.Option("--ledger", envvar="APPROVAL_LEDGER", help="sqlite:///approvals.db or postgresql://...")
]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a user's mistake into its message and exit code 1. It works as a decorator too."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, LedgerError, ImportError) as error:
        message = visible(str(error), keep="\n")
        print(f"Error: {message}", file=sys.stderr)
        raise typer.Exit(1) from None


def open_ledger(url: str) -> "Ledger":
    """A ledger that exists. A mistyped path would otherwise make a new, empty one, and look like a quiet day."""
    from langgraph_approval.ledger.ledger import Ledger

    if (path := url.removeprefix("sqlite:///")) != url and not Path(path).exists():
        raise ValueError(f"There is no ledger at {Path(path).absolute()}. Check the path, or run the agent first.")
    return Ledger(url)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """Cells are folded and never cut, and nothing in them is read as markup."""
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else visible(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table if table.row_count else Text(empty))


def load_object(target: str) -> Any:
    """The object that `package.module:name` or `path/to/file.py:name` names."""
    place, _, name = target.rpartition(":")
    if not place:
        raise ValueError(f"{target!r} does not name an object. Write module:name or file.py:name.")
    sys.path.insert(0, str(Path(place).resolve().parent if place.endswith(".py") else Path.cwd()))
    found = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    if name not in found:
        raise ValueError(f"{place} has no {name!r}.")
    return found[name]
