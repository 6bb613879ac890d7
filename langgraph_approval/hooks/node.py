"""The way in for a hand-built graph."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import AsyncToolCallWrapper, ToolCallRequest, ToolCallWrapper, ToolNode

from langgraph_approval.gate.core import GateCore, require_checkpointer
from langgraph_approval.gate.entry import seat
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.lifecycle import live
from langgraph_approval.gate.steps import Steps, adrive, calling, drive
from langgraph_approval.gate.thread import NEEDS_STATE
from langgraph_approval.hooks.gate import Gate, as_tools, must_be_gate
from langgraph_approval.hooks.tool_call import Handler, case_for


class ApprovalNode(ToolNode):
    """A `ToolNode` whose calls pass the gate. It takes the same options, and needs the keys of `ApprovalState`.

    Your own `wrap_tool_call` runs outside the gate, so the gate judges the arguments that it passes on.
    """

    def __init__(
        self,
        gate: Gate,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
        **options: Any,
    ) -> None:
        self.gate: GateCore = must_be_gate(gate)
        self._key = messages_key
        gate.check(tools := as_tools(tools))

        def wrap(request: ToolCallRequest, handler: Handler) -> Any:
            def gated(inner: ToolCallRequest) -> Any:
                return drive(self._steps(inner, handler))

            return wrap_tool_call(request, gated) if wrap_tool_call else gated(request)

        async def awrap(request: ToolCallRequest, handler: Handler) -> Any:
            async def gated(inner: ToolCallRequest) -> Any:
                return await adrive(self._steps(inner, handler))

            if wrap_tool_call and not awrap_tool_call:
                raise SetupError(
                    "In an async run, wrap_tool_call would block the event loop. Pass awrap_tool_call too."
                )
            return await (awrap_tool_call(request, gated) if awrap_tool_call else gated(request))

        super().__init__(tools, messages_key=messages_key, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    def _steps(self, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        case = case_for(self.gate, request, handler, self._key)
        if case.task and not case.parent and not case.thread.has_keys:
            raise SetupError(NEEDS_STATE)
        if case.task and not case.task.checkpointer:
            require_checkpointer(self.gate, self.tools_by_name.values(), case.thread)
        seat(case, lambda _: True, request.state)
        if request.tool is None and not (case.record and case.record.ran):
            if case.turn and case.seat:
                case.turn.finish(case.seat)
            return (yield calling(handler, request))  # ToolNode tells the model that there is no such tool.
        return (yield from live(case))
