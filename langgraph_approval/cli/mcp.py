"""The commands for MCP servers."""

import asyncio
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from langgraph_approval.cli.common import AsJson, open_ledger, plain_errors, print_json, print_table
from langgraph_approval.rules.text import as_json, visible

if TYPE_CHECKING:
    from langgraph_approval.hooks.gate import Gate
    from langgraph_approval.mcp import McpServers, ServerStatus
    from langgraph_approval.rules.profile import Profile

app = typer.Typer(help="See how MCP servers stand, and sign in to them.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A JSON file with mcpServers.")]
Name = Annotated[str, typer.Argument(help="The server's name in that file.")]
User = Annotated[str | None, typer.Option(help="Whose sign-in, as in approval_user.")]
Rules = Annotated[Path | None, typer.Option(help="A rule file.")]
Agent = Annotated[str | None, typer.Option(help="Whose rules to take from it.")]
Timeout = Annotated[float, typer.Option(min=0.1, help="Seconds that each server has to start.")]
# Not from APPROVAL_LEDGER: an agent can have a ledger and still keep its tokens in files.
TokenLedger = Annotated[str | None, typer.Option(help="Keep tokens in this ledger, under APPROVAL_TOKEN_KEY.")]


@app.command()
@plain_errors()
def status(
    file: File,
    user: User = None,
    rules: Rules = None,
    agent: Agent = None,
    ledger: TokenLedger = None,
    timeout: Timeout = 30,
    debug: Annotated[bool, typer.Option("--debug", help="Add what each server reported.")] = False,
    json: AsJson = False,
) -> None:
    """Start each server and show its status. Exits with 1 if one is in error."""
    with _gate(rules, agent) as gate, _servers(file, ledger, gate=gate, timeout=timeout) as servers:
        found = asyncio.run(servers.load(user=user)).values()
    _show(found, json=json, debug=debug)
    raise typer.Exit(any(each.state == "error" for each in found))


@app.command()
@plain_errors()
def tools(
    file: File,
    user: User = None,
    rules: Rules = None,
    agent: Agent = None,
    ledger: TokenLedger = None,
    timeout: Timeout = 30,
    json: AsJson = False,
) -> None:
    """Show each tool with its state and why. Exits with 1 if a server is in error."""
    from langgraph_approval.gate.tools import spec_of

    with _gate(rules, agent) as gate, _servers(file, ledger, gate=gate, timeout=timeout) as servers:
        loaded = asyncio.run(servers.tools(user=user))
        gate.check(loaded)
        rows = [_row(gate.profiles.of(spec_of(tool).info)) for tool in loaded]
        absent = [each for each in servers.status(user=user).values() if each.state != "enabled"]
    if json:
        print_json(rows)
    else:
        cells = ((row["tool"], row["server"], row["state"], row["reason"]) for row in rows)
        print_table(("Tool", "Server", "State", "Why"), cells, empty="No tools.")
    for each in absent:
        print(visible(f"{each.name}: {each.state}. {each.error or ''}".strip()), file=sys.stderr)
    raise typer.Exit(any(each.state == "error" for each in absent))


@app.command()
@plain_errors()
def connect(
    file: File,
    server: Name,
    user: User = None,
    ledger: TokenLedger = None,
    browser: Annotated[bool, typer.Option(help="Open a browser here, or else paste the address back.")] = True,
    json: AsJson = False,
) -> None:
    """Sign in to a server through the browser."""
    options: dict[str, Any] = {} if browser else {"open_url": _paste}
    with _servers(file, ledger) as servers:
        found = asyncio.run(servers.connect(server, user=user, **options))
    _show([found], json=json)
    raise typer.Exit(found.state != "enabled")


@app.command()
@plain_errors()
def disconnect(file: File, server: Name, user: User = None, ledger: TokenLedger = None, json: AsJson = False) -> None:
    """Forget the tokens for a server, and ask it to revoke them."""
    with _servers(file, ledger) as servers:
        found = asyncio.run(servers.disconnect(server, user=user))
    _show([found], json=json)


@contextmanager
def _gate(rules: Path | None, agent: str | None) -> Iterator["Gate"]:
    """Not `load_gate`, which would want the environment variables of the file's channels."""
    from langgraph_approval.hooks.gate import Gate

    if rules is None:
        if agent:
            raise ValueError("--agent names an agent in a rule file. Add --rules FILE.")
        yield Gate()
        return
    from langgraph_approval.config.store import RuleFile
    from langgraph_approval.ledger.ledger import Ledger

    document = RuleFile(rules).read().document
    document.check_agent(agent, required=True)
    with Ledger("sqlite://") as scratch:  # Policies need a ledger, though nothing is recorded here.
        gate = Gate(agent=agent, ledger=scratch)
        gate.rules = document.rules_for(agent)
        yield gate


@contextmanager
def _servers(file: Path, ledger: str | None, **options: Any) -> Iterator["McpServers"]:
    from langgraph_approval.mcp import McpServers

    with ExitStack() as stack:
        tokens = stack.enter_context(open_ledger(ledger)) if ledger else None
        yield stack.enter_context(McpServers(file, ledger=tokens, **options))


def _row(profile: "Profile") -> dict[str, Any]:
    tool, reasons = profile.tool, [profile.reason]
    policies = [policy.name for policy in profile.policies if policy.enforcement == "enforce"]
    if profile.state != "disabled":
        if tool.read_only_hint and not (profile.read_only or profile.state == "allow"):
            reasons.append("the server calls it read-only, which counts only if the server is trusted")
        if profile.conditional:
            reasons.append("conditions on its arguments apply")
        reasons += [f"policy {name!r} applies" for name in policies]
    return {
        "tool": tool.name,
        "server": tool.server,
        "name_on_server": tool.name_on_server,
        "state": profile.state,
        "reason": "; ".join(reasons),
        "read_only": profile.read_only,
        "policies": policies,
    }


def _show(found: Iterable["ServerStatus"], *, json: bool, debug: bool = False) -> None:
    if json:
        print_json([{key: value for key, value in asdict(each).items() if debug or key != "debug"} for each in found])
        return
    words = {"connected": "connected", "not_connected": "not connected", "not_required": "not required"}
    rows = ((each.name, each.state, words[each.authorization], len(each.tools), each.error) for each in found)
    print_table(("Server", "State", "Sign-in", "Tools", "Cause"), rows, empty="No servers.")
    for each in found if debug else ():
        print(f"\n{visible(each.name)}")
        for key, value in each.debug.items():
            print(f"  {key}: {as_json(value)}")


def _paste(url: str) -> str:
    print(f"Open this in any browser, and sign in:\n{visible(url)}", file=sys.stderr)
    print("Then paste the address at which you arrive, or press Enter if the page loaded.", file=sys.stderr, flush=True)
    try:
        return input()
    except EOFError:
        return ""
