"""The command tree."""

import typer

from langgraph_approval.cli import audit, requests

# Tracebacks must not print local variables, which hold arguments and tokens.
app = typer.Typer(
    help="Decide requests, read the audit trail, check rule files and manage MCP servers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(requests.app)
app.add_typer(audit.app)
