"""What the model is told, and how the gate adds to a tool's result."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from langgraph_approval.gate.case import Case
from langgraph_approval.gate.state import KEYS
from langgraph_approval.rules.arguments import digest

MAY_HAVE_RUN = "An earlier attempt at this call started, and its outcome is unknown: it may have run."


def refusal(case: Case, reason: str, *, started: bool = False) -> ToolMessage:
    return _message(case, f"{reason} {MAY_HAVE_RUN if started else 'The call did not run.'}", "error")


def rejection(case: Case, message: str | None, *, by: str = "The user", started: bool = False) -> ToolMessage:
    why = f": {message}\n" if message else ". Do not try it again unless you are asked to."
    return refusal(case, f"{by} rejected this call of {case.name}{why}", started=started)


def response(case: Case, message: str) -> ToolMessage:
    return _message(case, message, "success")


def failure(case: Case, text: str) -> ToolMessage:
    return _message(case, text, "error")


def _message(case: Case, text: str, status: str) -> ToolMessage:
    case.as_asked = False
    return ToolMessage(text, name=case.name, tool_call_id=case.call["id"] or "", status=status)


def note_edit(case: Case, result: Any, args: Mapping[str, Any]) -> Any:
    """The model's own message still shows its original arguments, so the result says what really ran."""
    case.as_asked = False
    original = case.call["args"]
    changed = {
        key: value for key, value in args.items() if key not in original or digest(value) != digest(original[key])
    }
    parts = [f"set {json.dumps(changed, ensure_ascii=False, default=str)}"] if changed else []
    if removed := [key for key in original if key not in args]:
        parts.append(f"removed {', '.join(removed)}")
    note = f"A person edited this call's arguments before it ran, on purpose: they {' and '.join(parts)}. Result:\n"

    def noted(message: ToolMessage) -> ToolMessage:
        content = message.content
        new = note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
        return message.model_copy(update={"content": new})

    return map_result(case, result, noted) if parts else result


def map_result(case: Case, result: Any, change: Callable[[ToolMessage], ToolMessage]) -> Any:
    """Change the call's own message, wherever in the result it sits."""
    if isinstance(result, dict) and "tool_call_id" in result and "tool" in (result.get("role"), result.get("type")):
        [result] = convert_to_messages([result])
    if isinstance(result, ToolMessage):
        return change(result) if result.tool_call_id == (case.call["id"] or "") else result
    if isinstance(result, list):
        return [map_result(case, item, change) for item in result]
    if isinstance(result, Command) and isinstance(result.update, dict):
        return replace(result, update={key: map_result(case, value, change) for key, value in result.update.items()})
    if isinstance(result, Command) and isinstance(result.update, list):
        return replace(result, update=map_result(case, result.update, change))
    return result


def message_in(case: Case, result: Any) -> ToolMessage | None:
    """The call's own message, wherever in the result it sits."""
    found: list[ToolMessage] = []

    def collect(message: ToolMessage) -> ToolMessage:
        found.append(message)
        return message

    map_result(case, result, collect)
    return found[0] if found else None


def with_update(result: Any, messages_key: str, update: Mapping[str, Any]) -> Any:
    """The result together with a state update."""
    if isinstance(result, ToolMessage):
        result = Command(update={messages_key: [result]})
    if isinstance(result, list):
        return [*result, Command(update=dict(update))]
    if isinstance(result, Command) and isinstance(result.update, dict) and result.graph is None:
        messages = (
            {messages_key: [*result.update[messages_key], *update[messages_key]]} if messages_key in update else {}
        )
        return replace(result, update={**result.update, **update, **messages})
    return result


def without_thread_keys(result: Any) -> Any:
    """A subagent hands its whole state back, and its old copy of the mode must not undo the user's choice."""
    if isinstance(result, Command) and isinstance(result.update, dict):
        return replace(result, update={key: value for key, value in result.update.items() if key not in KEYS})
    return result
