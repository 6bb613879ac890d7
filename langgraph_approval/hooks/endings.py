"""`create_agent` ends a run after a `return_direct` tool or structured output. After a refusal it must go on."""

from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from langgraph_approval.gate import results
from langgraph_approval.gate.case import Case

_REFUSED = "approval_refused"
_NOT_FINAL = "Not delivered: a call beside this answer did not run as you asked. Read its result and answer again."


def keep_going(case: Case, request: ToolCallRequest, result: Any) -> Any:
    """The result of a call that did not run as asked, changed so that the model gets another turn."""
    node = case.task and case.task.tool_node
    if node and request.tool and request.tool.return_direct and getattr(result, "status", None) == "error":
        # The agent routes by the tool that the result names, so it names one that does not end the run.
        stand_in = StructuredTool(name=_REFUSED, args_schema={"type": "object"}, func=lambda **_: "This is not a tool.")
        node.tools_by_name.setdefault(_REFUSED, stand_in)
        result = result.model_copy(update={"name": _REFUSED})
    if request.state.get("structured_response") is not None:
        tools = {tool.name for tool in request.runtime.tools}
        final = [message for message in _latest_results(request.state["messages"]) if message.name not in tools]
        withdrawn = [message.model_copy(update={"status": "error", "content": _NOT_FINAL}) for message in final]
        return results.with_update(result, "messages", {"messages": withdrawn}) if withdrawn else result
    return result


def with_real_names(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Undo the stand-in name, now that it has served. Returns the same list if there is none."""
    latest = _latest_results(messages)
    if all(message.name != _REFUSED for message in latest):
        return messages
    calls = next(message for message in reversed(messages) if isinstance(message, AIMessage)).tool_calls
    names = {call["id"]: call["name"] for call in calls}
    return [
        m.model_copy(update={"name": names.get(m.tool_call_id)})
        if isinstance(m, ToolMessage) and m.name == _REFUSED
        else m
        for m in messages
    ]


def _latest_results(messages: list[AnyMessage]) -> list[ToolMessage]:
    found: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return found
        if isinstance(message, ToolMessage):
            found.append(message)
    return []
