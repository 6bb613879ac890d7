"""Answers that LangGraph takes for the start of a new turn, which would cancel their request without a word."""

from langgraph.types import Command

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.host import Request
from langgraph_approval.gate.private import Task


def check_input(task: Task | None) -> None:
    """Call it before the model."""
    if task is None or type(given := task.run_input) is dict:
        return
    if isinstance(given, Request) or (isinstance(given, list | tuple) and given and isinstance(given[0], Command)):
        raise SetupError(
            "That input is no answer, so it began a new turn. Pass request.approve(), or resume(*answers) for several."
        )
    if task.answers and task.is_root and task.thread_is_new:
        raise SetupError(
            f"Thread {task.thread_id!r} has no request to answer. Use the thread_id of the run that paused."
        )
