"""The gate as users hold it."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from langchain_core.tools import BaseTool, tool as make_tool

from langgraph_approval.gate import scope
from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.entry import surroundings
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.tools import AnyTool, spec_of
from langgraph_approval.hooks.inputs import check_input
from langgraph_approval.hooks.wrapper import GatedTool

T = TypeVar("T", bound=AnyTool)


class Gate(GateCore):
    """Applies rules and policies to tool calls. Add it with `ApprovalMiddleware`, `ApprovalNode` or `wrap`.

    Args:
        tools: A state (`allow`, `ask` or `disabled`) or a `Rule` for each tool name or pattern.
        servers: A `Server` for each MCP server's name.
        default: The state of a tool that nothing else speaks of.
        mode: The mode of a thread that has not chosen one.
        modes: The modes to withhold, each with the reason.
        policies: They need a `ledger`.
        channels: Where each role hears of requests. Hand them to the `Inbox`.
        ledger: Holds requests, execution claims and the audit trail.
        agent: The name by which policies, grants and the audit know this agent.
        idless_clients: Serve clients that answer without an interrupt id, by asking one thing at a time.
        on_event: Called with each audit event.
    """

    def visible(self, tools: Iterable[T]) -> list[T]:
        """The tools to bind to the model. Call it inside the model's node, where it can see plan mode."""
        task = Task.of()
        check_input(task)
        gates, thread = surroundings([self], task, scope.parent_of(task))
        return self.offer(list(tools), gates, thread)

    def wrap(self, tools: Iterable[BaseTool | Callable[..., Any]]) -> list[BaseTool]:
        """Tools that pass this gate wherever they are used. Disabled ones are left out."""
        self.check(given := as_tools(tools))
        profiles = self.profiles
        kept = [tool for tool in given if profiles.of(spec_of(tool).info).state != "disabled"]
        return [GatedTool.around(tool, self, kept) for tool in kept]


def as_tools(tools: Iterable[BaseTool | Callable[..., Any]]) -> list[BaseTool]:
    if callable(tools) or isinstance(tools, BaseTool):
        raise TypeError("Pass a list of tools, even for one.")
    found = []
    for tool in tools:
        if isinstance(tool, dict):
            raise TypeError(f"{tool!r} is not a tool that runs here. Pass it only to gate.visible(), for the model.")
        found.append(tool if isinstance(tool, BaseTool) else make_tool(tool))
    return found


def must_be_gate(gate: object) -> Gate:
    if not isinstance(gate, Gate):
        raise TypeError(f"The first argument is a Gate, as in Gate(tools={{'send_email': 'ask'}}). Got {gate!r}.")
    return gate
