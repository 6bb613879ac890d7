"""What the inbox must know of a compiled graph before it resumes a run in it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from langgraph.pregel import Pregel

from langgraph_approval.gate import private
from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.steps import Step, Steps, adrive

T = TypeVar("T")
UNNAMED = ""


def _with_subgraphs(graph: Pregel[Any, Any, Any, Any]) -> list[Pregel[Any, Any, Any, Any]]:
    return [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True) if isinstance(inner, Pregel))]


def gates_of(graph: Pregel[Any, Any, Any, Any]) -> list[GateCore]:
    """The gates on a graph's tool nodes, the outermost first."""
    holders = [holder for each in _with_subgraphs(graph) for holder in private.tool_hooks(each)]
    found = (gate for each in holders for gate in (getattr(each, "gate", None), *getattr(each, "gates", ())))
    return list(dict.fromkeys(gate for gate in found if isinstance(gate, GateCore)))


def agents_of(graph: Pregel[Any, Any, Any, Any]) -> list[str] | None:
    """The owners of the requests that this graph can have made. None if its gates are out of sight."""
    names = {gate.agent or UNNAMED for gate in gates_of(graph)}
    if UNNAMED in names:  # Its requests go by the graph's name, if that has one.
        names.update(
            (each.config or {}).get("metadata", {}).get("lc_agent_name", UNNAMED) for each in _with_subgraphs(graph)
        )
    return sorted(names) or None


def on_a_loop(graph: Pregel[Any, Any, Any, Any], steps: Steps[T]) -> Steps[T]:
    """Perform the steps async even for a sync caller. A run that paused async may have tools that are only that."""

    def run() -> T:
        loop = getattr(graph.checkpointer, "loop", None)  # An async checkpointer is tied to the loop that made it.
        if loop and loop.is_running() and asyncio._get_running_loop() is not loop:
            return asyncio.run_coroutine_threadsafe(adrive(steps), loop).result()
        if loop:
            raise TypeError("This graph has an async checkpointer. Use the inbox's async methods.")
        with ThreadPoolExecutor(1) as pool:  # This thread may have a loop already, as in a notebook.
            return pool.submit(asyncio.run, adrive(steps)).result()

    result: T = yield Step(run, lambda: adrive(steps))
    return result
