"""Opening a case: which gates a call must pass, and whether it shares its task with other calls."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from langgraph_approval.gate.case import Case
from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.thread import Thread
from langgraph_approval.gate.turn import Turn, locate, sent_calls


def surroundings(
    gates: Iterable[GateCore], task: Task | None, parent: Case | None
) -> tuple[tuple[GateCore, ...], Thread]:
    """The gates and the thread settings that apply, with those of the calls above."""
    if parent is None:
        return tuple(dict.fromkeys(gates)), Thread.of(task)
    for level in parent.lineage():
        level.has_subagent = True
    return tuple(dict.fromkeys((*parent.gates, *gates))), Thread.of(task, parent.thread)


def from_tool_node(call: ToolCall, config: RunnableConfig) -> bool:
    """Whether a `ToolNode` is making the call. It then starts the siblings too, and made this config for the call."""
    return call["id"] is not None and config.get("metadata", {}).get("lc_tool_call_id") == call["id"]


def seat(case: Case, arrives: Callable[[BaseTool], bool], state: Any = None) -> None:
    """Give the call its place in the turn. `arrives` says which tools' calls reach a gate."""
    task, call = case.task, case.call
    if task is None:
        return
    in_node, node = from_tool_node(call, case.config), task.tool_node
    if case.parent and case.parent.is_here(task):  # A tool's own code is calling.
        calls, in_node = [], False
    elif (sent := sent_calls(task)) is not None:
        calls = sent
    else:
        case.message = locate(task, call, state)[1]
        calls = case.message.tool_calls if case.message else []
    if node and in_node and len(calls) == 1:
        return
    info, memo = task.runtime.execution_info, task.step_memo
    key = (task.ns, info and info.node_attempt, *map(itemgetter("id"), calls))
    if key not in memo:
        expected = {name for name, tool in node.tools_by_name.items() if arrives(tool)} if node else None
        parallel = in_node and case.config.get("max_concurrency") != 1
        memo.setdefault(key, Turn(task, calls, expected, parallel=parallel))
    case.turn = turn = memo[key]
    case.seat = turn.sit(call)
