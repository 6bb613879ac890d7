"""The `langgraph-approval` command."""

import sys

from langgraph_approval.extras import needs_extra


def main() -> None:
    try:
        with needs_extra("cli"):
            from langgraph_approval.cli.app import app
    except ModuleNotFoundError as error:
        sys.exit(str(error))
    app()
