"""Applying a change from the tool settings list to a gate, and to its rule file if it has one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from langgraph_approval.gate.core import GateCore
from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.rule import Rule, Server
from langgraph_approval.rules.words import State

if TYPE_CHECKING:
    from langgraph_approval.config.store import RuleStore

_SHARED = "That state comes from rules that all agents share, so it stays. Change it in the rule file."


def set_tool(gate: GateCore, tool: ToolInfo, state: State | None) -> None:
    """Set or clear a tool's own state, and keep its conditions. It blocks."""
    for server, name in _places(gate, tool) or [(tool.server, (tool.server and tool.name_on_server) or tool.name)]:
        if gate.source:
            _store(gate).set_tool(name, state, agent=_section(gate), server=server)
        elif server:
            _change_server(gate, server, tools=_with_state(_server(gate, server).tools, name, state))
        else:
            gate.rules = gate.rules.model_copy(update={"tools": _with_state(gate.rules.tools, name, state)})
    if (gate.profiles.of(tool).state != state) if state else _places(gate, tool):
        raise ValueError(_SHARED)


def set_server_default(gate: GateCore, server: str, state: State | None) -> None:
    if gate.source:
        _store(gate).set_server_default(server, state, agent=_section(gate))
    else:
        _change_server(gate, server, default=Rule(state).state)
    if _server(gate, server).default != state:
        raise ValueError(_SHARED)


def _places(gate: GateCore, tool: ToolInfo) -> list[tuple[str | None, str]]:
    """Everywhere that a rule gives this tool a state by name. The strictest wins, so all must change."""
    on_server = _server(gate, tool.server).tools
    found = [(None, tool.name, gate.rules.tools)]
    candidates = [*found, *((tool.server, name, on_server) for name in {tool.name, tool.name_on_server or tool.name})]
    return [(server, name) for server, name, rules in candidates if name in rules and rules[name].state]


def _store(gate: GateCore) -> "RuleStore":
    from langgraph_approval.config.store import store_of

    if store := store_of(gate):
        return store
    raise ValueError("This gate takes its rules from a source that cannot be written to.")


def _section(gate: GateCore) -> str | None:
    """The agent's own section, unless the rules list no agents."""
    return gate.agent if gate.agent in _store(gate).read().document.agents else None


def _server(gate: GateCore, name: str | None) -> Server:
    return gate.rules.servers.get(name or "") or Server()


def _change_server(gate: GateCore, name: str, **fields: object) -> None:
    servers = gate.rules.servers | {name: _server(gate, name).model_copy(update=fields)}
    gate.rules = gate.rules.model_copy(update={"servers": servers})


def _with_state(rules: Mapping[str, Rule], name: str, state: State | None) -> dict[str, Rule]:
    rule = Rule(**dict(rules.get(name, Rule())) | {"state": state})
    return {key: each for key, each in {**rules, name: rule}.items() if key != name or rule != Rule()}
