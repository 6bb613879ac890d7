"""Every use of LangGraph's and LangChain's private names. Each is here because no public one keeps a promise."""

import asyncio
import inspect
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._constants import INTERRUPT, NULL_TASK_ID, RESUME
from langgraph.channels import BaseChannel
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolNode, ToolRuntime, _get_all_injected_args
from langgraph.pregel import Pregel
from langgraph.pregel._algo import _scratchpad
from langgraph.pregel._loop import AsyncPregelLoop
from langgraph.runtime import Runtime
from langgraph.types import Interrupt, interrupt

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.steps import Step

_memos: "WeakKeyDictionary[Any, dict[Any, Any]]" = WeakKeyDictionary()


class Task:
    """The graph task in which a call is made, and the loop that runs it."""

    def __init__(self, conf: Mapping[str, Any]) -> None:
        self.conf = conf
        self.ns: str = conf["checkpoint_ns"]
        """Unique to the task or lane, and the same each time it restarts."""
        self.runtime: Runtime[Any] = conf["__pregel_runtime"]
        self.answers: Mapping[str, Any] = conf.get("__pregel_resume_map") or {}
        """The answers that this run was given, by interrupt id."""
        try:
            call = conf["__pregel_call"]
            if not isinstance(call, partial):  # A node with a timeout wraps it.
                call = inspect.getclosurevars(call).nonlocals["call"]
            self._task, self._futures = call.args[0](), call.keywords["futures"]
            self._loop = call.keywords["schedule_task"].__self__
        except (AttributeError, LookupError, TypeError) as error:
            raise SetupError("The gate does not know this version of LangGraph. Install langgraph==1.3.6.") from error
        self.channels: Mapping[str, BaseChannel[Any, Any, Any]] = self._loop.channels
        self.checkpointer = self._loop.checkpointer

    @classmethod
    def of(cls, config: RunnableConfig | None = None) -> Self | None:
        """The task that this config, or else the current context, belongs to. None outside a graph."""
        conf = (config or var_child_runnable_config.get() or {}).get("configurable", {})
        return cls(conf) if "__pregel_runtime" in conf and "__pregel_task_id" in conf else None

    @property
    def thread_id(self) -> str:
        return str(self.conf.get("thread_id"))

    @property
    def root_checkpoint_id(self) -> str:
        return str(self.conf["checkpoint_map"].get("") or self._loop.checkpoint["id"])

    @property
    def input(self) -> Any:
        return self._task.input

    @property
    def tool_node(self) -> ToolNode | None:
        """The task's node, if it is a `ToolNode` and so does nothing but run the calls."""
        node = getattr(self._loop.nodes.get(self._task.name), "bound", None)
        return node if isinstance(node, ToolNode) else None

    @property
    def is_root(self) -> bool:
        return not self._loop.is_nested

    @property
    def thread_is_new(self) -> bool:
        """Whether it had no checkpoint when this run began."""
        return not self._loop._has_persisted_parent

    @property
    def run_input(self) -> Any:
        """What this graph was invoked with, including the keys that its state has no place for."""
        return self._loop.input

    def updates_above(self) -> list[tuple[str, Any]]:
        """What the host has written with `Command(update=)` to the graphs that this one is a part of."""
        found: list[tuple[str, Any]] = []
        pad = self.conf["__pregel_scratchpad"]
        while pad:
            names = inspect.getclosurevars(pad.get_null_resume).nonlocals
            found += [(key, value) for task, key, value in names["pending_writes"] if task == NULL_TASK_ID]
            pad = names["parent_scratchpad"]
        return found

    @property
    def is_async(self) -> bool:
        return isinstance(self._loop, AsyncPregelLoop)

    @property
    def replaying(self) -> bool:
        """Whether the host deliberately went back to an old checkpoint."""
        return bool(self._loop.is_replaying)

    @property
    def run_memo(self) -> dict[Any, Any]:
        """Scratch space for as long as this graph's run lasts."""
        return _memos.setdefault(self._loop, {})

    @property
    def step_memo(self) -> dict[Any, Any]:
        """Scratch space that the tasks of this step share."""
        memo, step = self.run_memo, self._loop.step
        memo.pop(step - 1, None)
        shared: dict[Any, Any] = memo.setdefault(step, {})
        return shared

    def saved(self, channel: str) -> list[Any]:
        """What `save` wrote at this checkpoint. A client's own writes carry the null task id, and never count."""
        return _saved(self._loop.checkpoint_pending_writes, channel)

    def saved_before(self, channel: str, limit: int) -> Step:
        """What `save` wrote at the latest few checkpoints."""
        where = {key: self._loop.checkpoint_config["configurable"][key] for key in ("thread_id", "checkpoint_ns")}
        config = {"configurable": where}

        def read() -> list[Any]:
            found = list(self.checkpointer.list(config, limit=limit))
            return [value for each in found for value in _saved(each.pending_writes or (), channel)]

        async def aread() -> list[Any]:
            found = [each async for each in self.checkpointer.alist(config, limit=limit)]
            return [value for each in found for value in _saved(each.pending_writes or (), channel)]

        return Step(read, aread)

    def save(self, channel: str, values: Sequence[Any]) -> Step:
        """Add pending writes that belong to no task: they cost no checkpoint, and nothing overwrites them."""
        writes = [(channel, value) for value in values]

        # Parallel calls save at the same moment. Whoever has the lock writes for all who queued behind the last write.
        def write() -> None:
            lock, queue = self.step_memo.setdefault("sync writes", (threading.Lock(), []))
            queue += writes
            with lock:
                if batch := queue[:]:
                    self._put(self._here, batch, str(uuid.uuid4())).run()
                    del queue[: len(batch)]

        async def awrite() -> None:
            lock, queue = self.step_memo.setdefault(asyncio.get_running_loop(), (asyncio.Lock(), []))
            queue += writes
            async with lock:
                if batch := queue[:]:
                    await self._put(self._here, batch, str(uuid.uuid4())).arun()
                    del queue[: len(batch)]

        return Step(write, awrite)

    def shown(self) -> list[Interrupt]:
        """The interrupts with which this task last paused."""
        writes = self._loop.checkpoint_pending_writes
        return [
            each for task, channel, value in writes if (task, channel) == (self._task.id, INTERRUPT) for each in value
        ]

    def erase_shown(self) -> Step:
        """LangGraph keeps an answered interrupt in the thread's history, where a client may take it for pending."""
        return self._put(self._here, [(INTERRUPT, ())], self._task.id)

    def bare_answer(self, *, consume: bool = False) -> Any:
        """The resume value that came without an interrupt id, at any depth."""
        return self.conf["__pregel_scratchpad"].get_null_resume(consume)

    def erase_bare_answer(self) -> Step:
        """LangGraph stores it at the root checkpoint, and would hand it out again on every later resume."""
        where = {
            **self.conf,
            "thread_id": self.thread_id,
            "checkpoint_ns": "",
            "checkpoint_id": self.root_checkpoint_id,
        }
        return self._put(where, [(RESUME, None)], NULL_TASK_ID)

    def interrupt_id(self, name: str) -> str:
        return Interrupt.from_ns(None, f"{self.ns}|{name}").id

    def pause(self, name: str, value: Any) -> GraphInterrupt:
        """Call `interrupt()` under an id of the request's own, clear of the answers that are matched by position."""
        conf = {"checkpoint_ns": f"{self.ns}|{name}", "__pregel_scratchpad": _scratchpad(None, [], "", "", None, 0, 0)}
        token = var_child_runnable_config.set({"configurable": conf})
        try:
            interrupt(value)
        except GraphInterrupt as pause:
            return pause
        finally:
            var_child_runnable_config.reset(token)
        raise AssertionError("interrupt() returned without an answer")

    @contextmanager
    def lane(self, config: RunnableConfig, number: int, answers: list[Any]) -> Iterator[None]:
        """Give one of a task's parallel calls its own namespace and answers, as if it had a task to itself."""
        conf, shared = config["configurable"], self.conf["__pregel_scratchpad"]
        ns = f"{self.ns}|{number}"
        pad = _scratchpad(shared, [(ns, RESUME, answers)], ns, ns, dict(self.answers), shared.step, shared.stop)
        send = conf["__pregel_send"]
        config["configurable"] = conf | {
            "checkpoint_ns": ns,
            "__pregel_scratchpad": pad,
            "__pregel_send": lambda writes: send([write for write in writes if write[0] != RESUME]),
        }
        try:
            yield
        finally:
            config["configurable"] = conf

    def earlier_tasks(self) -> Literal["finished", "busy", "stopped"]:
        """How far the same node's earlier tasks of this step have come."""
        busy = {task.id for future, task in list((self._futures() or {}).items()) if task and not future.done()}
        for task in list(self._loop.tasks.values()):
            if task.id == self._task.id:
                break
            if task.name == self._task.name and task.id in busy:
                return "busy"
            if task.name == self._task.name and all(
                channel.startswith("__") and channel not in _OUTPUT for channel, _ in task.writes
            ):
                return "stopped"
        return "finished"

    @property
    def _here(self) -> dict[str, Any]:
        return {**self._loop.checkpoint_config["configurable"], "checkpoint_id": self._loop.checkpoint["id"]}

    def _put(self, where: Mapping[str, Any], writes: Sequence[tuple[str, Any]], task_id: str) -> Step:
        args = ({"configurable": where}, writes, task_id)
        return Step(partial(self.checkpointer.put_writes, *args), partial(self.checkpointer.aput_writes, *args))


_SEARCH_MARK = "langchain_tool_search"
_INJECTOR = ToolNode([])
_OUTPUT = ("__return__", "__no_writes__", "__root__")


def _saved(writes: Any, channel: str) -> list[Any]:
    return [value for task, name, value in writes if name == channel and task != NULL_TASK_ID]


def injected_keys(tool: BaseTool) -> frozenset[str]:
    """The arguments that `ToolNode` fills in itself, and drops if the model sends them."""
    found = _get_all_injected_args(tool)
    return frozenset(filter(None, (*found.all_injected_keys, found.runtime)))


def injected_values(tool: BaseTool, call: ToolCall, runtime: ToolRuntime[Any, Any]) -> dict[str, Any]:
    """What `ToolNode` will put in their place."""
    return _INJECTOR._inject_tool_args({**call, "args": {}}, runtime, tool)["args"]


def tool_hooks(graph: Pregel[Any, Any, Any, Any]) -> Iterator[object]:
    """A graph's tool nodes, with their tools and the middleware that `create_agent` folded into them."""

    def owners(hook: Any) -> Iterator[object]:
        hook = inspect.unwrap(hook)
        if inspect.ismethod(hook):
            yield hook.__self__
        elif inspect.isfunction(hook) and hook.__module__ == "langchain.agents.factory":
            for inner in inspect.getclosurevars(hook).nonlocals.values():
                yield from owners(inner)

    for node in graph.nodes.values():
        if isinstance(node.bound, ToolNode):
            yield from (node.bound, *node.bound.tools_by_name.values(), *owners(node.bound._wrap_tool_call))


def searches_tools(tool: BaseTool) -> bool:
    """Whether it belongs to `ToolSearchMiddleware`, and so tells the model about the other tools."""
    return _SEARCH_MARK in (tool.metadata or ())


def unsearchable(tool: BaseTool) -> BaseTool:
    """A copy that the search passes over, as it does its own tools. It fails if a tool is simply left out."""
    return tool.model_copy(update={"metadata": {_SEARCH_MARK: True}})


def runs_directly(handler: Callable[..., Any]) -> bool:
    """Whether a `wrap_tool_call` handler is `ToolNode`'s own, with no other middleware in between."""
    return getattr(handler, "__qualname__", "").startswith("ToolNode.")


def starting_tool() -> tuple[BaseTool, Any, RunnableConfig | None]:
    """From inside `on_tool_start`: the tool, its input and its config. The callback is given only a name."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_qualname not in ("BaseTool.run", "BaseTool.arun"):
        frame = frame.f_back
    if frame is None:
        raise SetupError(
            "A tool started outside BaseTool.run, where the gate cannot see it. Put the gate on its agent."
        )
    return frame.f_locals["self"], frame.f_locals["tool_input"], frame.f_locals["config"]


def callback_is_awaited() -> bool:
    """From a callback's property: whether LangChain will await it. Elsewhere a coroutine's errors are swallowed."""
    return sys._getframe(2).f_code.co_name == "_ahandle_event_for_handler"
