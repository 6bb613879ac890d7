"""The call of a subagent that has no gate of its own. It has the same life, lived from LangChain's tool callbacks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from langgraph.prebuilt.tool_node import ToolInvocationError

from langgraph_approval.gate import results
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.entry import seat, surroundings
from langgraph_approval.gate.lifecycle import live
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Step, Steps
from langgraph_approval.gate.tools import Spec


class NotRun(ToolInvocationError):
    """How a callback gives the model a result: it is the one error that `ToolNode` reports by default."""

    def __init__(self, message: str) -> None:
        ToolException.__init__(self, message)
        self.message = message


def _never() -> NoReturn:
    raise AssertionError("LangChain runs this tool, not the gate.")


_TOOL_RUNS = Step(_never, _never)


def _let_it_run(*_: object) -> Steps[Any]:
    return (yield _TOOL_RUNS)


class Watched:
    """The life stops where the tool is to run, and goes on when LangChain reports the end."""

    def __init__(
        self, call: ToolCall, given: Any, spec: Spec, config: RunnableConfig, task: Task | None, parent: Case
    ) -> None:
        gates, thread = surroundings((), task, parent)
        self.case = Case(
            call=call,
            injected=partial(spec.injected_args, given),
            spec=spec,
            gates=gates,
            config=config,
            task=task,
            thread=thread,
            parent=parent,
            run=_let_it_run,
            messages_key=None,
            watched=True,
        )
        seat(self.case, lambda _: True)
        self._life = live(self.case)

    def start(self) -> Steps[None]:
        """Return if the tool may run."""
        ended, result = yield from self._advance(self._life.__next__)
        if ended:
            raise NotRun(self._text(result))

    def end(self, outcome: Any) -> Steps[None]:
        """Take the tool's output or its error, and raise only if the gate puts something else in its place."""
        failed = isinstance(outcome, BaseException)
        try:
            _, result = yield from self._advance(partial(self._life.throw if failed else self._life.send, outcome))
        except BaseException as error:
            if error is outcome:
                return
            raise
        if failed:
            raise NotRun(self._text(result))

    def _advance(self, outcome: Callable[[], Step]) -> Steps[tuple[bool, Any]]:
        while True:
            try:
                step = outcome()
            except StopIteration as stop:
                return True, stop.value
            if step is _TOOL_RUNS:
                return False, None
            try:
                outcome = partial(self._life.send, (yield step))
            except BaseException as error:
                outcome = partial(self._life.throw, error)

    def _text(self, result: Any) -> str:
        found = results.message_in(self.case, result)
        text = found.text if found else str(result)
        if not (found and found.status == "error"):
            text = f"This call succeeded earlier and was not run again. Its result: {text}"
        return self.in_context(text)

    def in_context(self, text: str) -> str:
        """The error of a tool's own helper ends that tool too, which may have done things by then."""
        case = self.case
        if case.parent and case.parent.is_here(case.task):
            return f"{case.parent.name} stopped partway, at its call of {case.name}; what came before has run. {text}"
        return text
