"""The gate as a `wrap_tool_call` hook, which the middleware and the node share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langgraph.prebuilt.tool_node import ToolCallRequest

from langgraph_approval.gate import private, scope
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.core import GateCore, visible
from langgraph_approval.gate.entry import surroundings
from langgraph_approval.gate.steps import Step, calling
from langgraph_approval.gate.tools import Spec, spec_of
from langgraph_approval.hooks.wrapper import unwrap
from langgraph_approval.rules.call import ToolInfo

Handler = Callable[[ToolCallRequest], Any]


def case_for(gate: GateCore, request: ToolCallRequest, handler: Handler, messages_key: str) -> Case:
    call, config = request.tool_call, request.runtime.config
    if request.tool is None:  # Middleware further in may yet supply it.
        spec, carried = Spec(ToolInfo(call["name"])), tuple[GateCore, ...]()
    else:
        tool, carried = unwrap(request.tool)
        spec = spec_of(tool)
    own = spec.own_args(call["args"])
    task = private.Task.of(config)
    parent = scope.parent_of(task)
    gates, thread = surroundings((gate, *carried), task, parent)
    if request.tool and private.searches_tools(request.tool):
        shown = {each.name for each in visible(gates, request.runtime.tools, thread)}
        tools = [each if each.name in shown else private.unsearchable(each) for each in request.runtime.tools]
        request = replace(request, runtime=replace(request.runtime, tools=tools))

    def execute(args: dict[str, Any]) -> Step:
        if args is own:
            return calling(handler, request)
        # Middleware further out may have filled in injected arguments, which an edit does not see.
        injected = spec.injected_args(call["args"])
        return calling(handler, request.override(tool_call={**call, "args": args | injected}))

    return Case(
        call={**call, "args": own},
        injected=lambda: private.injected_values(tool, call, request.runtime),
        spec=spec,
        gates=gates,
        config=config,
        task=task,
        thread=thread,
        parent=parent,
        run=scope.in_scope(execute, direct=private.runs_directly(handler)),
        messages_key=messages_key,
    )
