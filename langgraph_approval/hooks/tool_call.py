"""The gate as a `wrap_tool_call` hook, which the middleware and the node share."""

from collections.abc import Callable
from typing import Any

from langgraph.prebuilt.tool_node import ToolCallRequest

from langgraph_approval.gate import scope
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.entry import surroundings
from langgraph_approval.gate.private import Task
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

    def execute(args: dict[str, Any]) -> Step:
        if args is own:
            return calling(handler, request)
        # Middleware further out may have filled in injected arguments, which an edit does not see.
        injected = {key: value for key, value in call["args"].items() if key in spec.injected}
        return calling(handler, request.override(tool_call={**call, "args": args | injected}))

    task = Task.of(config)
    parent = scope.parent_of(task)
    gates, thread = surroundings((gate, *carried), task, parent)
    return Case(
        call={**call, "args": own},
        spec=spec,
        gates=gates,
        config=config,
        task=task,
        thread=thread,
        parent=parent,
        run=scope.in_scope(execute),
        messages_key=messages_key,
    )
