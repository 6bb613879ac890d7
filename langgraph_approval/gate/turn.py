"""Calls that share one graph task, as they do in a `ToolNode`.

LangGraph pauses and restarts the task as a whole. So the calls pause together, with one interrupt each, and the results
of those that finished are saved first.
"""

import copy
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from langgraph_approval.gate import journal
from langgraph_approval.gate.errors import AlreadyDecided, SetupError
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Steps, until
from langgraph_approval.rules.arguments import digest

_ID_AND_NAME = itemgetter("id", "name")
_NO_SHOW = 1.0
"""Seconds of quiet after which a call that has not reached the gate is taken to have been handled elsewhere."""
_STALL = 0.1
"""A longer gap between two looks means that the process stood still, and the missing call with it."""


@dataclass(eq=False, slots=True)
class Seat:
    """One call's place in its turn."""

    key: str
    position: int
    state: Literal["expected", "busy", "finished", "failing", "failed", "paused"] = "expected"
    interrupts: Sequence[Interrupt] = ()


class Turn:
    """It keeps no exception that was raised: the traceback would hold the whole run in memory for good."""

    def __init__(
        self, task: Task, calls: Sequence[ToolCall], expected: Collection[str] | None, *, parallel: bool
    ) -> None:
        """`expected` names the tools whose calls will reach the gate, if not all of them will."""
        self._seats = [Seat(f"{i}:{call['name']}:{call['id']}", i) for i, call in enumerate(calls)]
        self._listed: dict[tuple[str | None, str], list[tuple[Seat, ToolCall]]] = {}
        self._elsewhere: set[Seat] = set()
        for seat, call in zip(self._seats, calls, strict=True):
            self._listed.setdefault(_ID_AND_NAME(call), []).append((seat, call))
            if expected is not None and call["name"] not in expected:
                self._elsewhere.add(seat)
        self._parallel = parallel
        self._all_wait = task.is_async
        self._lock = threading.Lock()
        self._quiet, self._looked_at = 0.0, time.monotonic()
        self._unsaved: list[Record] = task.step_memo.setdefault(("unsaved", task.ns), [])
        self._failures: dict[Seat, Record] = {}
        self._hurried = False
        self.alone = task.tool_node is not None and not self._elsewhere
        """Whether nothing but these calls can pause or fail the task."""
        self._for_host: Exception | None = None
        self._ending: Exception | None = None

    def ending(self) -> Exception | None:
        """What every call raises once the turn has paused."""
        return copy.copy(self._ending)

    def sit(self, call: ToolCall) -> Seat:
        """Ids can be empty or repeated, and arguments rewritten, so the closest free seat is taken."""
        with self._lock:
            listed = self._listed.get(_ID_AND_NAME(call), ())
            free = [each for each in listed if each[0].state in ("expected", "failed")]
            if len(free) > 1:
                free = [each for each in free if digest(each[1]["args"]) == digest(call["args"])] or free
            if free:
                seat = free[0][0]
            else:
                stem = f"{call['name']}:{call['id']}:{digest(call['args'])}"
                taken = sum(other.key.startswith(stem) and other.state != "failed" for other in self._seats)
                self._seats.append(seat := Seat(f"{stem}:{taken}", len(self._seats)))
            self._failures.pop(seat, None)
            seat.state, self._quiet = "busy", 0.0
            return seat

    def keep(self, task: Task, record: Record) -> Steps[None]:
        """Save the record if the task turns out not to finish. If it does, its own writes make the record needless."""
        self._unsaved.append(record)
        if self._hurried or (record.round != journal.UNASKED and not self._is_last()):
            yield from self._save(task)

    def _is_last(self) -> bool:
        """While a sibling still works, a crash or a second resume would find an approved call with no outcome."""
        return self.alone and sum(seat.state in ("expected", "busy") for seat in self._seats) < 2

    def finish(self, seat: Seat) -> None:
        seat.state, self._quiet = "finished", 0.0

    def fail(self, task: Task, seat: Seat, error: BaseException, record: Record | None) -> Steps[None]:
        """The error may end the task, or be handled. If the task pauses, `record` stands for the handled error."""
        self._hurried = True
        if record:
            self._failures[seat] = record
        if isinstance(error, AlreadyDecided | SetupError):
            self._for_host = copy.copy(error)  # A sibling's pause must not hide it.
        seat.state, self._quiet = "failing", 0.0
        try:
            yield from self._save(task)
            if self._all_wait and self._parallel and isinstance(error, Exception):
                # An async ToolNode would leave the others running, with their results unsaved, beside its own retry.
                yield from until(lambda: self._settled(self._seats))
        finally:
            seat.state = "failed"

    def join(self, task: Task, seat: Seat, pause: GraphInterrupt) -> Steps[Exception]:
        """Wait for the other calls, and return one pause that holds the interrupts of them all."""
        seat.interrupts, seat.state, self._quiet = pause.args[0], "paused", 0.0

        def leads() -> bool:
            return next(other for other in self._seats if other.state == "paused") is seat

        def ready() -> bool:
            return self._settled(self._seats) and all(other.state != "failing" for other in self._seats)

        # A sync ToolNode reports the first error in order, so later calls can give their worker threads back.
        # An async one reports the first in time, so all must wait.
        yield from until(lambda: self._ending or (ready() if leads() else not self._all_wait))
        if self._ending is None and leads():
            self._hurried = True
            self._unsaved.extend(self._failures.values())
            try:
                yield from self._save(task)
            finally:
                interrupts = tuple(each for other in self._seats for each in other.interrupts)
                self._ending = self._for_host or GraphInterrupt(interrupts)
        return self.ending() or pause

    def earlier_calls(self, seat: Seat) -> Literal["finished", "busy", "stopped"]:
        earlier = self._seats[: seat.position]
        if any(other.state == "paused" for other in earlier):
            return "stopped"
        return "finished" if self._settled(earlier) else "busy"

    def _settled(self, seats: Sequence[Seat]) -> bool:
        states = {seat.state for seat in seats if seat not in self._elsewhere}
        with self._lock:
            before, self._looked_at = self._looked_at, time.monotonic()
            self._quiet += min(self._looked_at - before, _STALL)
        more_to_come = self._parallel and "expected" in states and self._quiet < _NO_SHOW
        return "busy" not in states and not more_to_come

    def _save(self, task: Task) -> Steps[None]:
        with self._lock:
            records = [self._unsaved.pop() for _ in range(len(self._unsaved))]
        yield from journal.save(task, records)


def sent_calls(task: Task) -> list[ToolCall] | None:
    """The calls that a `Send` gave this task, if it was given calls rather than state."""
    given = task.input
    if isinstance(given, list) and given and isinstance(given[-1], dict) and given[-1].get("type") == "tool_call":
        return given
    if isinstance(given, dict) and given.get("__type") == "tool_call_with_context":
        return [given["tool_call"]]
    return None


def locate(task: Task, call: ToolCall, state: Any = None) -> tuple[str | None, AIMessage | None]:
    """The state key and the message that a call came from."""
    for key, messages in _message_lists(task, state):
        message = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
        if message and _ID_AND_NAME(call) in map(_ID_AND_NAME, message.tool_calls):
            return key, message
    return None, None


def _message_lists(task: Task, state: Any) -> Iterator[tuple[str | None, list[Any]]]:
    def values() -> Iterator[tuple[str | None, Any]]:
        for given in (state, task.input):
            yield None, given
            yield from given.items() if isinstance(given, Mapping) else getattr(given, "__dict__", {}).items()
        yield from ((key, channel.get()) for key, channel in task.channels.items() if channel.is_available())

    return ((key, v) for key, v in values() if isinstance(v, list) and v and isinstance(v[-1], BaseMessage))
