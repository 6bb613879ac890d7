"""The tool settings panel, in a notebook."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from langchain_core.tools import BaseTool

from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.tools import AnyTool, describe
from langgraph_approval.hooks.gate import must_be_gate
from langgraph_approval.rules import html
from langgraph_approval.rules.text import visible
from langgraph_approval.rules.words import State
from langgraph_approval.ui import tool_changes
from langgraph_approval.ui.tool_list import tool_groups
from langgraph_approval.ui.widget import Widget, explain, script, synced

_STATIC_ROWS = 100


class Servers(Protocol):
    """What the panel uses of `McpServers`."""

    def status(self, *, user: str | None = None) -> Mapping[str, Any]: ...

    async def tools(self, *, user: str | None = None) -> list[BaseTool]: ...

    async def connect(self, server: str, *, user: str | None = None, open_url: Callable[[str], Any] = ...) -> Any: ...

    async def disconnect(self, server: str, *, user: str | None = None) -> Any: ...


def settings(
    gate: GateCore, tools: Iterable[AnyTool] = (), *, servers: Servers | None = None, user: str | None = None
) -> "SettingsPanel":
    """A panel that sets each tool to allow, ask or disabled. A gate from `load_gate` saves changes to its file.

    Args:
        gate: The gate to change. Its agents follow at their next call.
        tools: Listed beside those that the gate has seen already.
        servers: An `McpServers`, to list its tools and show each server's status.
        user: Whose connections to show, as in `approval_user`.
    """
    return SettingsPanel(must_be_gate(gate), tools, servers, user)


class SettingsPanel(Widget):
    _esm = script("tools", "settings")
    groups = synced(())
    status = synced(None)

    def __init__(self, gate: GateCore, tools: Iterable[AnyTool], servers: Servers | None, user: str | None) -> None:
        super().__init__({"refresh": self._refresh, "change": self._change})
        self._gate, self._servers, self._user = gate, servers, user
        self._tools = {spec.info.name: spec.info for spec, _ in map(describe, tools)}
        self._connecting: dict[str, asyncio.Task[None]] = {}
        self._extra: dict[str, dict[str, str]] = {}
        """By server: the address at which to sign in, or why that failed."""
        self._turn = asyncio.Lock()
        self._show()

    def static_html(self) -> str:
        rows = [(row["label"], f"{row['state']} ({row['reason']})") for group in self.groups for row in group["tools"]]
        more = len(rows) > _STATIC_ROWS and f"{len(rows) - _STATIC_ROWS:,} more tools"
        return html.table("Tool settings (run the notebook to change them)", [*rows[:_STATIC_ROWS], ("…", more)])

    async def _refresh(self) -> None:
        self._show()
        if self._servers:
            listed = await self._servers.tools(user=self._user)
            self._tools |= {spec.info.name: spec.info for spec, _ in map(describe, listed)}
            self._show()

    async def _change(self, type: str, server: Any, tool: str = "", state: State | None = None, **_: object) -> None:
        try:
            async with self._turn:
                if type == "tool":
                    await asyncio.to_thread(tool_changes.set_tool, self._gate, self._tools[tool], state)
                elif type == "default":
                    await asyncio.to_thread(tool_changes.set_server_default, self._gate, server, state)
                elif type == "disconnect" and self._servers:
                    await self._servers.disconnect(server, user=self._user)
                elif type == "connect" and self._servers and server not in self._connecting:
                    # Signing in can take minutes, and the rest of the panel stays usable meanwhile.
                    self._connecting[server] = asyncio.create_task(self._connect(self._servers, server))
        finally:
            self._show()

    async def _connect(self, servers: Servers, name: str) -> None:
        async def offer(url: str) -> None:
            self._extra[name] = {"sign_in_url": url}
            self._show()

        self._extra[name] = {}
        try:
            await servers.connect(name, user=self._user, open_url=offer)
            self._extra[name] = {}
            await self._refresh()
        except Exception as error:
            self._extra[name] = {"error": explain(error)}
        finally:
            del self._connecting[name]
            self._show()

    def _show(self) -> None:
        self._tools = {tool.name: tool for tool in self._gate.known_tools} | self._tools
        found = self._servers.status(user=self._user) if self._servers else {}
        statuses = {name: self._status(each) | self._extra.get(name, {}) for name, each in found.items()}
        with self.hold_sync():
            self.groups = tool_groups(self._gate.profiles, self._tools.values(), statuses)
            self.status = {
                "saved": self._gate.source is not None,
                "error": getattr(self._gate.source, "problem", None),
                "watch": any(each.state == "loading" for each in found.values()),
            }

    def _status(self, status: Any) -> dict[str, Any]:
        down = status.state in ("error", "auth_required") or status.authorization == "not_connected"
        action = "connect" if down else "disconnect" if status.authorization == "connected" else None
        debug = {"transport": status.transport, "authorization": status.authorization, **status.debug}
        return {
            "state": "connecting" if status.name in self._connecting else status.state,
            "action": None if status.state == "disabled" or status.name in self._connecting else action,
            "error": status.error and visible(status.error, keep="\n"),
            "debug": {
                name: visible(value if isinstance(value, str) else json.dumps(value, indent=2), keep="\n")
                for name, value in debug.items()
            },
        }
