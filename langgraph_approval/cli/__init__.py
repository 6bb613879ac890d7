"""The `langgraph-approval` command."""

import io
import sys

from langgraph_approval.extras import needs_extra


def main() -> None:
    try:
        with needs_extra("cli"):
            from langgraph_approval.cli.app import app
    except ModuleNotFoundError as error:
        sys.exit(str(error))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Arguments may hold text that the terminal cannot encode.
    app()
