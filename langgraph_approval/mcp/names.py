"""Tying a tool to its server's name."""

import re
from collections.abc import Iterable

from langchain_core.tools import BaseTool

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.tools import declare, spec_of
from langgraph_approval.hooks.wrapper import GatedTool
from langgraph_approval.rules.arguments import digest

_LONGEST = 64


def tool_name(server: str, name: str) -> str:
    """`server_name`, cut to what model providers take: 64 ASCII letters, digits, `_` and `-`, a letter or `_` first."""
    full = f"{server}_{name}"
    plain = re.sub(r"^(?=[0-9-])|[^A-Za-z0-9_-]", "_", full)
    if len(plain) <= _LONGEST and full.isascii():
        return plain
    return f"{plain[: _LONGEST - 9]}_{digest([server, name])[:8]}"


def require_distinct(tools: Iterable[BaseTool]) -> None:
    seen: dict[str, BaseTool] = {}
    for tool in tools:
        if (other := seen.setdefault(tool.name, tool)) is not tool:
            owners = (f"{i.name_on_server!r} of server {i.server!r}" for i in (spec_of(other).info, spec_of(tool).info))
            raise SetupError(
                f"Two tools would be named {tool.name!r}: {' and '.join(owners)}. Rename a server or one of the tools."
            )


def bind_server(tools: Iterable[BaseTool], server: str, *, prefixed: bool | None = None) -> list[BaseTool]:
    """Copies of tools that you loaded from one MCP server, prefixed with its name and subject to its `Server` rules.

    `prefixed` says whether your client has put `server_` before their names already. It is needed only when all the
    names start that way, since a server's own names may too.
    """
    if not isinstance(server, str) or not server:
        raise TypeError(f"bind_server() takes the tools and then the server's name. Got {server!r}.")
    given, prefix = list(tools), f"{server}_"
    for tool in given:
        if not isinstance(tool, BaseTool) or isinstance(tool, GatedTool):
            raise TypeError(f"bind_server() takes LangChain tools, before gate.wrap(). Got {type(tool).__name__}.")
    without = [tool.name for tool in given if not tool.name.startswith(prefix)]
    if given and not without and prefixed is None:
        raise SetupError(
            f"All these tools' names start with {prefix!r}. "
            "Pass prefixed=True if your client added that, or prefixed=False if the server names them so."
        )
    if prefixed and without:
        raise SetupError(f"{without[0]!r} does not start with {prefix!r}. Pass only the tools of server {server!r}.")
    bound = []
    for tool in given:
        own = tool.name.removeprefix(prefix) if prefixed else tool.name
        renamed = tool.model_copy(update={"name": tool_name(server, own)})
        bound.append(declare(renamed, server=server, name_on_server=own))
    require_distinct(bound)
    return bound
