"""The command tree."""

import typer

from langgraph_approval.cli import audit, mcp, requests, rules

# Tracebacks must not print local variables, which hold arguments and tokens.
app = typer.Typer(
    help="Decide requests, read the audit trail, check rule files and manage MCP servers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(requests.app)
app.add_typer(audit.app)
app.add_typer(rules.app)
app.add_typer(mcp.app, name="mcp")
