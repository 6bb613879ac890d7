"""A thread's messages, and the questions that are not the gate's, as the chat shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Interrupt

from langgraph_approval.gate.core import GateCore
from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.secrets import mask
from langgraph_approval.rules.text import summary, visible
from langgraph_approval.ui import values

_MAX_RESULT = 10_000


def entries(messages: Sequence[Any], gates: Sequence[GateCore], tools: Sequence[ToolInfo]) -> list[dict[str, Any]]:
    """What was said, and each call with its result. It can end up in a saved notebook, so secrets are masked."""
    known = {tool.name: tool for some in (tools, *(gate.known_tools for gate in gates)) for tool in some}
    found: list[dict[str, Any]] = []
    calls: dict[str | None, dict[str, Any]] = {}
    for message in convert_to_messages(messages):
        if isinstance(message, ToolMessage):
            if entry := calls.pop(message.tool_call_id, None):
                entry |= {"status": message.status, "text": _result(message)}
        elif message.type != "system" and message.text:
            found.append({"role": "user" if message.type == "human" else "agent", "text": prose(message.text)})
        for call in message.tool_calls if isinstance(message, AIMessage) else ():
            label = f"{visible(call['name'])}({_arguments(call['args'], known.get(call['name']), gates)})"
            calls[call["id"]] = {"role": "call", "label": label, "status": "open", "text": ""}
            found.append(calls[call["id"]])
    return found


def question(interrupt: Interrupt, key: str) -> dict[str, Any]:
    value = interrupt.value
    if isinstance(value, Mapping) and value.get("type") == "mcp_sign_in":
        choices = {"Try again": '{"type": "retry"}', "Give up": '{"type": "reject"}'}
        return {"key": key, "text": values.marked(str(value.get("message"))), "choices": choices}
    return {"key": key, "text": values.marked(value) if isinstance(value, str) else values.marked_json(value)}


def prose(text: str) -> str:
    # Joiners and variation selectors are part of emoji and of some scripts, and nothing runs on what is said here.
    return visible(text, keep="\n\r\t\xa0\u200c\u200d\ufe0f")


def _arguments(args: Mapping[str, Any], tool: ToolInfo | None, gates: Sequence[GateCore]) -> str:
    if tool is None:  # Its server is unknown too, and with it the rules that name its secrets.
        return "…"
    secret = frozenset(name for gate in gates for name in gate.profiles.of(tool).secret)
    return summary(mask(args, secret) if secret else args)


def _result(message: BaseMessage) -> str:
    text = message.text
    rest = len(text) - _MAX_RESULT
    return prose(text[:_MAX_RESULT]) + (f"\n… {rest:,} more characters are in the thread's state." if rest > 0 else "")
