"""Keeping a conversation valid: one result for each call, right after it."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langgraph.graph.message import add_messages

NOT_RUN = "This call was not approved before the conversation moved on, so it did not run."
LOST = "The conversation moved on before this call's result was saved. It may have run: check before you repeat it."
UNKNOWN = (
    "The conversation moved on before this call had a result. If it was waiting for approval, it did not run. "
    "Otherwise it may have run: check before you repeat it."
)
_STAND_IN = "unanswered-"


def is_valid(messages: Sequence[Any], *, may_end_open: bool = False) -> bool:
    """Whether each call is followed by its result, with nothing else in between."""
    waiting: list[str | None] = []
    for message in messages:
        kind = message.type
        if kind == "tool":
            if message.tool_call_id not in waiting:
                return False
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        elif kind in _AI and (message.tool_calls or message.invalid_tool_calls):
            waiting = [call["id"] for call in message.tool_calls] + _invalid_ids(message, messages)
    return may_end_open or not waiting


_AI = ("ai", "AIMessageChunk")


def _invalid_ids(message: AIMessage, messages: Sequence[Any]) -> list[str | None]:
    """A call that could not be parsed is never run, but may have been given a result."""
    if not message.invalid_tool_calls:
        return []
    answered = {each.tool_call_id for each in messages if each.type == "tool"}
    return [call["id"] for call in message.invalid_tool_calls if call["id"] in answered]


def repair(
    messages: Sequence[AnyMessage], explain: Callable[[AIMessage, ToolCall], str], *, may_end_open: bool = False
) -> list[AnyMessage]:
    """Move each result next to its call, and stand in for the missing ones. A real result replaces its stand-in."""
    groups: list[tuple[AnyMessage, list[ToolMessage]]] = []
    latest: dict[str | None, list[ToolMessage]] = {}  # Models reuse ids, so a result goes to the latest call.
    for message in messages:
        if isinstance(message, ToolMessage) and message.tool_call_id in latest:
            latest[message.tool_call_id].append(message)
            continue
        groups.append((message, []))
        if isinstance(message, AIMessage):
            latest |= {call["id"]: groups[-1][1] for call in (*message.tool_calls, *message.invalid_tool_calls)}

    repaired: list[AnyMessage] = []
    for message, results in groups:
        repaired.append(message)
        if isinstance(message, AIMessage):
            still_open = may_end_open and message is groups[-1][0]
            repaired += _results(message, results, None if still_open else explain)
    return repaired


def _results(
    message: AIMessage, found: list[ToolMessage], explain: Callable[[AIMessage, ToolCall], str] | None
) -> list[ToolMessage]:
    left = sorted(found, key=_stands_in)
    results = []
    for position, call in enumerate(message.tool_calls):
        place = next((i for i, result in enumerate(left) if result.tool_call_id == call["id"]), None)
        if place is not None:
            results.append(left.pop(place))
        elif explain:
            fields = {"id": f"{_STAND_IN}{message.id}-{position}", "name": call["name"], "status": "error"}
            results.append(ToolMessage(explain(message, call), tool_call_id=call["id"] or "", **fields))
    return results + [result for result in left if not _stands_in(result)]


def _stands_in(result: ToolMessage) -> bool:
    return (result.id or "").startswith(_STAND_IN)


def give_unique_ids(message: AIMessage) -> None:
    """Replace empty ids and ids used twice in one turn, since results are matched by id."""
    seen: set[str | None] = {None, ""}
    for call in message.tool_calls:
        if call["id"] in seen:
            # Derived, so that a reducer gives the same ids each time it sees this message.
            call["id"] = f"call_{uuid.uuid5(uuid.NAMESPACE_OID, f'{message.id}-{len(seen)}').hex[:24]}"
        seen.add(call["id"])


def keep_valid(left: Any, right: Any) -> Any:
    """`add_messages`, which also closes the calls that a new message leaves unanswered."""
    merged = cast(list[AnyMessage], add_messages(left, right))
    # Only what follows the last call of the old messages can have changed.
    start = max(min(len(left), len(merged)) - 1, 0)
    while start and not (merged[start].type in _AI and cast(AIMessage, merged[start]).tool_calls):
        start -= 1
    tail = merged[start:]
    if tail and isinstance(tail[-1], AIMessage):
        give_unique_ids(tail[-1])
    if is_valid(tail, may_end_open=True):
        return merged
    return repair(merged, lambda *_: UNKNOWN, may_end_open=True)
