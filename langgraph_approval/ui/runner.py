"""One thread of one agent, driven from an event loop whether the agent is sync or async."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from langgraph_approval.gate import private
from langgraph_approval.gate.steps import adrive, drive
from langgraph_approval.gate.tools import describe
from langgraph_approval.inbox.graphs import gates_of
from langgraph_approval.rules.call import ToolInfo

if TYPE_CHECKING:
    from langgraph_approval.inbox.resumer import Resumer
    from langgraph_approval.ledger.request import PolicyRequest

T = TypeVar("T")

_SYNC_MIDDLEWARE = "Asynchronous implementation of awrap_"
"""How LangChain's error begins when middleware has only sync hooks."""


class Runner:
    """Runs async, which serves sync tools too, unless the checkpointer or a middleware turns out to be sync only."""

    def __init__(self, agent: Pregel[Any, Any, Any, Any], config: RunnableConfig, context: Any) -> None:
        self.agent, self.config, self._context = agent, config, context
        self.gates = gates_of(agent)
        self._sync = False
        self._task: asyncio.Task[Any] | None = None
        self.stopped = False
        """Whether the latest run was told to stop."""

    async def state(self) -> StateSnapshot:
        if not self._sync:
            try:
                return await self.agent.aget_state(self.config)
            except NotImplementedError:
                self._sync = True
        return await asyncio.to_thread(self.agent.get_state, self.config)

    async def run(self, given: Any, on_chunk: Callable[[str, Any], None]) -> None:
        """Stream a run until it ends, pauses or is stopped. `on_chunk` is called on the event loop."""
        options: dict[str, Any] = {"stream_mode": ["messages", "values"], "context": self._context}
        loop, self.stopped = asyncio.get_running_loop(), False

        async def astream() -> None:
            async for mode, chunk in self.agent.astream(given, self.config, **options):
                on_chunk(mode, chunk)

        def stream() -> None:
            for mode, chunk in self.agent.stream(given, self.config, **options):
                loop.call_soon_threadsafe(on_chunk, mode, chunk)
                if self.stopped:
                    break

        if not self._sync:
            try:
                return await self._until_stopped(astream())
            except NotImplementedError as error:
                if not str(error).startswith(_SYNC_MIDDLEWARE):
                    raise
                self._sync, given = True, None  # The input is saved, so carry on from the checkpoint.
        return await asyncio.to_thread(stream)

    async def _until_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        self._task = task = asyncio.create_task(work)
        try:
            return await task
        except asyncio.CancelledError:
            if self.stopped:
                return None
            raise

    def stop(self) -> None:
        """Cancel an async run. A sync one ends after its current step."""
        self.stopped = True
        if self._task:
            self._task.cancel()

    async def filed(self, request_id: str) -> "PolicyRequest | None":
        """A request as the ledger has it. Reading it applies its deadlines."""
        ledger = self._ledger
        return await asyncio.to_thread(ledger.requests.find, request_id) if ledger else None

    async def wake(self) -> None:
        """Resume the thread if the ledger has moved on. The lease keeps an inbox from doing the same."""
        steps = self._resumer.resume(str(self.config["configurable"]["thread_id"]))
        self.stopped = False
        resumed = await (asyncio.to_thread(drive, steps) if self._sync else self._until_stopped(adrive(steps)))
        if resumed and resumed.error:
            raise resumed.error

    @cached_property
    def tools(self) -> list[ToolInfo]:
        """A gate knows no tools before its first run, and a thread can be older than that."""
        return [describe(each)[0].info for each in private.tool_hooks(self.agent) if isinstance(each, BaseTool)]

    @property
    def _ledger(self) -> Any:
        return next((gate.ledger for gate in self.gates if gate.ledger), None)

    @cached_property
    def _resumer(self) -> "Resumer":
        from langgraph_approval.inbox.resumer import Resumer

        live = {"context": lambda *_: self._context, "configurable": lambda *_: self.config["configurable"]}
        return Resumer(self._ledger, self.agent, live)
