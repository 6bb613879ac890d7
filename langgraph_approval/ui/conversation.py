"""What the chat does: it says things, decides requests and changes settings, one run at a time."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.types import Command, Interrupt, StateSnapshot

from langgraph_approval.gate import wire
from langgraph_approval.gate.host import Request, pending
from langgraph_approval.gate.state import GRANTS, MODE, PLAN
from langgraph_approval.gate.thread import Thread
from langgraph_approval.ledger.request import PolicyRequest
from langgraph_approval.rules.words import Remember
from langgraph_approval.ui import values
from langgraph_approval.ui.card import edited_args
from langgraph_approval.ui.runner import Runner

_STALE = "This is no longer pending, so nothing was done."


class Conversation:
    """Each action reads the thread afresh, because other cells, tabs and approvers can move it too."""

    def __init__(self, runner: Runner, changed: Callable[[], None], on_chunk: Callable[[str, Any], None]) -> None:
        self.runner, self._changed, self._on_chunk = runner, changed, on_chunk
        self.snapshot: StateSnapshot | None = None
        self.filed: dict[str, PolicyRequest] = {}
        self.busy = False
        self.failure: Exception | None = None
        self.staged: dict[str, Any] = {}
        """Settings that go with the next run, because applying them now would set the graph going."""
        self._answers: Counter[str] = Counter()
        self._turn = asyncio.Lock()

    @property
    def requests(self) -> list[Request]:
        return pending(self.snapshot)

    @property
    def questions(self) -> dict[str, Interrupt]:
        """The key counts the answers given, so that a question which outlasts a failed run gets fresh controls."""
        found = self.snapshot.interrupts if self.snapshot else ()
        return {f"{each.id}.{self._answers[each.id]}": each for each in found if not wire.is_prompt(each.value)}

    @property
    def unfinished(self) -> bool:
        """Whether the run failed, was stopped, or is going on elsewhere."""
        tasks = self.snapshot.tasks if self.snapshot else ()
        return bool(tasks) and not any(task.interrupts and not task.error for task in tasks)

    async def refresh(self) -> None:
        if self._turn.locked():
            return
        async with self._turn:
            await self._read()
            if any(self._has_moved(request) for request in self.requests):
                if self.staged:  # A wake carries no settings.
                    await self._run(Command(update=self.staged))
                await self._work(self.runner.wake)

    async def say(self, text: str) -> None:
        async with self._turn:
            await self._read()
            await self._run({"messages": [HumanMessage(text)], **self.staged})

    async def decide(
        self,
        request_id: str,
        type: str,
        remember: Remember | None = None,
        message: str | None = None,
        edits: Mapping[str, str | None] | None = None,
    ) -> None:
        async with self._turn:
            await self._read()
            if (request := self._find(request_id)) is None:
                raise ValueError(_STALE)
            command = {
                "approve": lambda: request.approve(remember=remember),
                "edit": lambda: request.edit(edited_args(request, edits or {})),
                "reject": lambda: request.reject(message),
            }[type]()
            await self._resume(command.resume)
            if self._find(request_id) and (self.failure or self.runner.stopped):
                # The tool may have started. Looking again brings a new request that says so, and runs nothing.
                failure = self.failure
                await self._resume({request_id: {"type": "wake"}})
                self.failure = failure or self.failure
                self._changed()
            # One that the requester has confirmed keeps its id when it goes on to the approvers.
            if (again := self._find(request_id)) and again.waiting == request.waiting:
                failure, self.failure = self.failure, None  # The card shows it.
                self._changed()
                raise failure or ValueError(again.notice or "The run stopped before it took the decision.")

    async def answer(self, key: str, text: str, as_json: bool) -> None:
        async with self._turn:
            await self._read()
            if (question := self.questions.get(key)) is None:
                raise ValueError(_STALE)
            try:
                value = values.parse_json(text) if as_json else text
            except ValueError as error:
                raise ValueError(f"The answer is not valid JSON: {error}.") from None
            self._answers[question.id] += 1
            await self._resume({question.id: value})

    async def carry_on(self) -> None:
        async with self._turn:
            await self._read()
            if self.unfinished:
                await self._run(Command(update=self.staged) if self.staged else None)

    async def stop(self) -> None:
        self.runner.stop()

    async def change(self, mode: str | None = None, plan: bool | None = None, revoke: str | None = None) -> None:
        Thread(chosen=mode).mode(self.runner.gates[0].rules)  # Raises for a withheld one.
        async with self._turn:
            await self._read()
            self.staged |= {key: value for key, value in ((MODE, mode), (PLAN, plan)) if value is not None}
            if revoke:
                self.staged[GRANTS] = self.staged.get(GRANTS, {}) | {revoke: None}
            # A paused tool would start over for the update, so that waits for the answer to its question.
            if self.snapshot and self.snapshot.created_at and not (self.unfinished or self.questions):
                await self._run(Command(update=self.staged))
            self.staged = self._unsaved()
            self._changed()

    def _unsaved(self) -> dict[str, Any]:
        """The staged settings that the thread does not hold yet."""
        state = self.snapshot.values if self.snapshot else {}
        held = {MODE: state.get(MODE), PLAN: bool(state.get(PLAN))}
        left = {key: self.staged[key] for key in held if self.staged.get(key, held[key]) != held[key]}
        revoked = {key: None for key in self.staged.get(GRANTS, ()) if key in (state.get(GRANTS) or ())}
        return left | ({GRANTS: revoked} if revoked else {})

    def _find(self, request_id: str) -> Request | None:
        return next((request for request in self.requests if request.id == request_id), None)

    def _has_moved(self, request: Request) -> bool:
        filed = self.filed.get(request.id)
        return filed is not None and (filed.status != "open" or filed.inline == request.waiting)

    async def _read(self) -> None:
        snapshot = await self.runner.state()
        filed = [await self.runner.filed(request.id) for request in pending(snapshot) if request.policy]
        self.snapshot, self.filed = snapshot, {each.id: each for each in filed if each}
        self._changed()

    async def _resume(self, answers: Any) -> None:
        await self._run(Command(resume=answers, update=self.staged or None))

    async def _run(self, given: Any) -> None:
        await self._work(lambda: self.runner.run(given, self._on_chunk))
        self.staged = self._unsaved() if self.failure or self.runner.stopped else {}
        self._changed()

    async def _work(self, run: Callable[[], Any]) -> None:
        self.busy, self.failure = True, None
        self._changed()
        try:
            await run()
        except Exception as error:
            self.failure = error
        finally:
            try:
                await self._read()
            finally:
                self.busy = False
                self._changed()
