"""One call on its way through the gates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableConfig

from langgraph_approval.gate import journal
from langgraph_approval.gate.core import GateCore, no_checkpointer
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Steps
from langgraph_approval.gate.thread import Thread
from langgraph_approval.gate.tools import Spec
from langgraph_approval.gate.turn import Seat, Turn, locate
from langgraph_approval.rules.arguments import digest

if TYPE_CHECKING:
    from langgraph_approval.gate.finding import Finding
    from langgraph_approval.ledger.ledger import Ledger


@dataclass(kw_only=True)
class Case:
    call: ToolCall
    """With the model's arguments only, not the injected ones."""
    injected: Callable[[], dict[str, Any]]
    spec: Spec
    gates: tuple[GateCore, ...]
    """The outermost agent's first."""
    config: RunnableConfig
    task: Task | None
    thread: Thread
    parent: Self | None
    """The call inside which this one is made."""
    run: "Callable[[Case, Finding, bool], Steps[Any]]"
    """Runs the tool on the finding's arguments. The flag says whether a person approved them."""
    messages_key: str | None
    """Where results go in the state. Without it, nothing else can be written there either."""
    watched: bool = False
    """Seen only from a callback, which can stop the call but not change it."""
    turn: Turn | None = None
    seat: Seat | None = None
    """Both are unset for a call that has a task to itself."""
    as_asked: bool = True
    """False once the model's call is refused, edited or answered by a person."""
    has_subagent: bool = False
    _request_ids: dict[int, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.spec.info.name

    @property
    def pausable(self) -> Task:
        """The task, for work that needs a checkpointer."""
        if self.task is None or not self.task.checkpointer:
            raise no_checkpointer(self.name)
        if self.watched and self.task.is_root and self.parent and not self.parent.is_here(self.task):
            raise SetupError(
                f"{self.name} needs approval, but its agent runs in a thread of its own, where nobody would see the "
                "request. Invoke that agent without a thread_id, or give it a gate and answer it yourself."
            )
        return self.task

    @property
    def key(self) -> str:
        return self.seat.key if self.seat else f"{self.name}:{self.call['id']}"

    @cached_property
    def message(self) -> AIMessage | None:
        return locate(self.task, self.call)[1] if self.task else None

    @property
    def position(self) -> int:
        """Among the calls of the model's turn."""
        ids = [call["id"] for call in self.message.tool_calls] if self.message else []
        if ids.count(self.call["id"]) == 1:
            return ids.index(self.call["id"])
        return self.seat.position if self.seat else 0

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Its task's and, while its tool runs, its lane's."""
        return (self.task.ns, self.config["configurable"]["checkpoint_ns"]) if self.task else ()

    def is_here(self, task: Task | None) -> bool:
        """Whether this is the call's own task or lane, and not a graph inside it."""
        return task is None or task.ns in self.namespaces

    def lineage(self) -> Iterator["Case"]:
        """The calls that this one is inside, outermost first, and then itself."""
        if self.parent:
            yield from self.parent.lineage()
        yield self

    @property
    def agent(self) -> str | None:
        """The agent that is calling."""
        own = next((gate.agent for gate in self.gates if not self.parent or gate not in self.parent.gates), None)
        named: str | None = own or self.config.get("metadata", {}).get("lc_agent_name")
        return named or (self.parent.agent if self.parent else None)

    @property
    def owner(self) -> str | None:
        """The agent whose thread this is."""
        return next(self.lineage()).agent

    @property
    def ledger(self) -> "Ledger | None":
        return next((gate.ledger for gate in self.gates if gate.ledger), None)

    @property
    def one_at_a_time(self) -> bool:
        return any(gate.idless_clients for gate in self.gates)

    @cached_property
    def shown(self) -> str:
        # A local tool's description may be rebuilt on each run. A server's is all that says what its tool does.
        return digest([self.spec.definition if self.spec.info.server else self.spec.signature, self.call["args"]])

    def interrupt_name(self, record: Record) -> str:
        # With the thread, because a server can copy one with its checkpoint ids.
        return f"approval:{self.pausable.thread_id}:{self.key}:{record.round}"

    def request_id(self, record: Record) -> str:
        if record.round not in self._request_ids:
            self._request_ids[record.round] = self.pausable.interrupt_id(self.interrupt_name(record))
        return self._request_ids[record.round]

    @property
    def record(self) -> Record | None:
        return journal.records(self.task).get((self.task.ns, self.key)) if self.task else None

    def new_record(self, **fields: Any) -> Record:
        ns, message_id = self.task.ns if self.task else "", self.message.id if self.message else None
        return Record(ns=ns, key=self.key, call_id=self.call["id"], message_id=message_id, **fields)

    def keep(self, record: Record) -> Steps[None]:
        """Save a record that matters only if the task does not finish."""
        if self.task and self.turn:
            journal.records(self.task)[record.ns, record.key] = record
            yield from self.turn.keep(self.task, record)
        elif self.task:
            yield from journal.save(self.task, [record])
