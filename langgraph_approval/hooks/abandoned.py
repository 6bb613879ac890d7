"""Closing the calls that a thread left behind when the user sent a new message instead of answering."""

import logging
from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolCall

from langgraph_approval.gate import history, journal
from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.ledger.errors import LedgerError

logger = logging.getLogger("langgraph_approval")

_LOOK_BACK = 12
"""Checkpoints between a pause and the next model call: the input's, and one for each middleware step."""


def close(messages: Sequence[AnyMessage], task: Task | None) -> Steps[list[AnyMessage]]:
    """A valid history, in which the journal of the abandoned step tells which calls certainly did not run."""
    repaired = history.repair(messages, lambda *_: history.LOST)
    if task is None or not task.checkpointer or len(repaired) <= len(messages):
        return repaired
    ran: dict[tuple[str | None, str | None], bool] = {}
    for record in journal.read((yield task.saved_before(journal.CHANNEL, _LOOK_BACK))):
        call = record.message_id, record.call_id
        ran[call] = ran.get(call, False) or record.ran

    def explain(message: AIMessage, call: ToolCall) -> str:
        return history.LOST if ran.get((message.id, call["id"]), True) else history.NOT_RUN

    return history.repair(messages, explain)


def withdraw(messages: Sequence[AnyMessage], task: Task | None, gates: Iterable[GateCore]) -> Steps[None]:
    """If the user has spoken right after a call, its request is left behind, whoever closed the call in the history."""
    if not (task and messages and messages[-1].type == "human"):
        return
    if next((message.type for message in reversed(messages) if message.type != "human"), None) == "tool":
        for ledger in {gate.ledger for gate in gates if gate.ledger}:
            try:
                yield from blocking(ledger.requests.withdraw_before, task.thread_id, task.root_checkpoint_id)
            except LedgerError as error:
                logger.warning("Requests that a thread left behind stay open until the next sweep. %s", error)
