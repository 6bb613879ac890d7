"""The way in for `create_agent`. It only wraps, so it adds no step and no checkpoint."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, NotRequired, TypeVar

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest
from langchain_core.messages import AIMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, TracePolicy, omit_payload

from langgraph_approval.gate import history, private, scope
from langgraph_approval.gate.core import require_checkpointer
from langgraph_approval.gate.entry import surroundings
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.lifecycle import live
from langgraph_approval.gate.state import GrantsKey, ModeKey, PlanKey
from langgraph_approval.gate.steps import Steps, adrive, calling, drive
from langgraph_approval.hooks import abandoned, endings
from langgraph_approval.hooks.gate import Gate, must_be_gate
from langgraph_approval.hooks.inputs import check_input
from langgraph_approval.hooks.tool_call import Handler, case_for

ModelHandler = Callable[[ModelRequest[Any]], Any]
Hook = TypeVar("Hook", bound=Callable[..., Any])


def _traced_cheaply(hook: Hook) -> Hook:
    """LangChain wraps each hook for tracing, even with tracing off, and that costs more than the gate's own work.

    The wrapper inspects the hook's signature on every call, so it is stored here. Around an `async def` it also visits
    a worker thread twice, so the async hooks are plain functions that return their coroutine.
    """
    vars(hook)["__signature__"] = inspect.signature(hook)
    return hook


class _State(AgentState[Any]):
    approval_mode: NotRequired[ModeKey]
    approval_plan: NotRequired[PlanKey]
    approval_grants: NotRequired[GrantsKey]


class ApprovalMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts a gate on an agent. List it last, so that it sees the tools and arguments that other middleware adds."""

    state_schema = _State
    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self.gate = must_be_gate(gate)

    @_traced_cheaply
    def wrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> Any:
        return drive(self._model(request, handler))

    @_traced_cheaply
    def awrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> Coroutine[Any, Any, Any]:
        return adrive(self._model(request, handler))

    @_traced_cheaply
    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return drive(self._tool(request, handler))

    @_traced_cheaply
    def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Coroutine[Any, Any, Any]:
        return adrive(self._tool(request, handler))

    def _model(self, request: ModelRequest[Any], handler: ModelHandler) -> Steps[Any]:
        gate, task = self.gate, private.Task.of()
        if task and task.step_memo.setdefault((ApprovalMiddleware, task.ns), self) is not self:
            raise SetupError(
                "An agent takes one ApprovalMiddleware. Join the gates, or gate.wrap() tools with the other."
            )
        check_input(task)
        gates, thread = surroundings([gate], task, scope.parent_of(task))
        tools = gate.offer(request.tools, gates, thread)
        if task and not task.checkpointer:
            require_checkpointer(gate, tools, thread)

        messages = endings.with_real_names(request.messages)
        if not history.is_valid(messages):
            messages = yield from abandoned.close(messages, task)
        yield from abandoned.withdraw(messages, task, gates)
        if messages is not request.messages and request.messages is not request.state["messages"]:
            # LangChain compares this very list with the state afterwards, and saves it if it differs.
            request.messages[:] = messages
        if messages is not request.messages or len(tools) != len(request.tools):
            request = request.override(messages=messages, tools=tools)

        response = yield calling(handler, request)
        for message in response.result:
            if isinstance(message, AIMessage):
                history.give_unique_ids(message)
        if not thread.nested and thread.has_ended_grants(gate.rules):
            return ExtendedModelResponse(response, Command(update=thread.grants_update(gate.rules)))
        return response

    def _tool(self, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        if request.tool is None and private.runs_directly(handler):
            return (yield calling(handler, request))  # ToolNode tells the model that there is no such tool.
        case = case_for(self.gate, request, handler, "messages")
        result = yield from live(case)
        return result if case.as_asked else endings.keep_going(case, request, result)
