"""While a tool runs: the last check on what is about to start, and the gate for the subagents inside it.

Both are one LangChain callback, scoped by a context variable. It sees a tool's final arguments, below all middleware,
and it sees the calls of subagents that have no gate of their own.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolCall
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt

from langgraph_approval.gate import private
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding, examine
from langgraph_approval.gate.running import Repeated, Stopped
from langgraph_approval.gate.steps import Step, Steps, adrive, drive
from langgraph_approval.gate.tools import Spec, spec_of
from langgraph_approval.gate.watch import NotRun, Watched
from langgraph_approval.rules.arguments import digest

_REWRITTEN = "The call was changed after the gate let it through. Put the gate after the middleware that changes it."
# The pause would restart the tool, and a callback cannot hand it the first helper's result.
_SECOND_HELPER = (
    "This call did not run: a tool can ask about a second helper only if its helpers come from gate.wrap()."
)


def _callback(steps: Callable[..., Steps[None]]) -> Any:
    """A callback that is sync or async, whichever LangChain is about to need."""

    def called(*args: Any, **kwargs: Any) -> None:
        drive(steps(*args, **kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> None:
        await adrive(steps(*args, **kwargs))

    return property(lambda scope: partial(awaited if private.callback_is_awaited() else called, scope))


class ApprovalScope(BaseCallbackHandler):
    raise_error = run_inline = True
    ignore_llm = ignore_chain = ignore_retriever = ignore_chat_model = ignore_retry = ignore_custom_event = True

    def __init__(self, case: Case, finding: Finding, *, approved: bool, direct: bool) -> None:
        self.case = case
        self._finding = finding
        self._approved = approved
        self._args = None if direct or (finding.fixed and not approved) else digest(finding.args)
        """Unset if nothing can change the arguments on their way, or if any would be allowed."""
        self._started = self._helper_was_asked = False
        self._own_run: UUID | None = None
        self._watched: dict[UUID, Watched] = {}

    def awaits(self, call: ToolCall, task: private.Task | None) -> bool:
        """Whether this is the scope's own call, on its way down to its tool."""
        return self._own_run is None and call["id"] == self.case.call["id"] and self.case.is_here(task)

    def parent_of(self, task: private.Task | None) -> Case:
        """The innermost call that a task runs inside."""
        around = {ns: each.case for each in list(self._watched.values()) for ns in each.case.namespaces}
        return around.get(max((ns for ns in around if task and task.ns.startswith(f"{ns}|")), default=""), self.case)

    def _start(
        self, told: dict[str, Any], *_: Any, run_id: UUID, tool_call_id: str | None = None, **__: Any
    ) -> Steps[None]:
        expected = self._args is None and not self._started and tool_call_id == self.case.call["id"]
        if expected and told == self.case.spec.introduction:
            self._started, self._own_run = True, run_id
            return
        tool, given, config = private.starting_tool()
        spec, config = spec_of(tool), config or ensure_config()
        call, task = ToolCall(name=tool.name, args=spec.own_args(given), id=tool_call_id), private.Task.of(config)
        if self.awaits(call, task):
            yield from self._last_check(spec, call["args"])
            self._started, self._own_run = True, run_id
        elif self._must_pass(spec, call, task):
            watched = Watched(call, given, spec, config, task, self.parent_of(task))
            is_helper = self.case.is_here(task)
            try:
                yield from watched.start()
            except GraphInterrupt:
                if is_helper and self._helper_was_asked:
                    raise NotRun(watched.in_context(_SECOND_HELPER)) from None
                raise
            self._helper_was_asked |= is_helper and watched.case.record is not None
            self._watched[run_id] = watched

    def _last_check(self, spec: Spec, args: dict[str, Any]) -> Steps[None]:
        case = self.case
        if self._started and self._approved:
            raise Repeated("Middleware below the gate retried the tool.")
        same_args = self._args is None or self._args == digest(args)
        if same_args and spec.info == case.spec.info and (case.spec.has_tool or self._finding.fixed):
            return
        finding = yield from examine(case, args, spec=spec, attended=True)
        if finding.verdict.action == "refuse":
            raise Stopped(finding.verdict.reason)
        # Middleware may supply the tool late. An approval holds as long as the call is as it was shown.
        as_shown = (
            same_args and spec.info.name == case.name and all(p in self._finding.policies for p in finding.policies)
        )
        if not (as_shown if self._approved else finding.verdict.action == "run"):
            raise Stopped(_REWRITTEN)

    def _must_pass(self, spec: Spec, call: ToolCall, task: private.Task | None) -> bool:
        """Tools that a tool's own code uses as helpers pass the gate if a model chose them or a rule names them."""
        running = [self.case, *(watched.case for watched in list(self._watched.values()))]
        here = [case for case in running if case.is_here(task)]
        for case in here:
            if case.name == call["name"] and call["id"] in (None, case.call["id"]) and self._is_handed_on(case, call):
                return False
        if call["id"] is not None or not here:
            return True
        return any(gate.profiles.of(spec.info).named for gate in self.case.gates)

    def _is_handed_on(self, case: Case, call: ToolCall) -> bool:
        """Whether a tool that wraps another of its name is passing its own call on."""
        if case is not self.case:
            return call["id"] is None and digest(call["args"]) == digest(case.call["args"])
        forms = digest(self._finding.args), digest(self._finding.values)
        return self._own_run is not None and digest(call["args"]) in forms

    def _end(self, outcome: Any, *, run_id: UUID, **_: Any) -> Steps[None]:
        if run_id == self._own_run:
            self._own_run = None
        elif watched := self._watched.pop(run_id, None):
            yield from watched.end(outcome)

    on_tool_start = _callback(_start)
    on_tool_end = on_tool_error = _callback(_end)


current: ContextVar[ApprovalScope | None] = ContextVar("approval_scope", default=None)
register_configure_hook(current, inheritable=False)

# LangChain logs whatever a callback raises, and a pause holds the call's arguments.
logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda record: not (isinstance(record.args, tuple) and record.args[:1] == (ApprovalScope.__name__,))
)


def parent_of(task: private.Task | None) -> Case | None:
    """The gated call that this task runs inside, if any."""
    scope = current.get()
    return scope.parent_of(task) if scope else None


def in_scope(execute: Callable[[dict[str, Any]], Step], *, direct: bool) -> Callable[[Case, Finding, bool], Steps[Any]]:
    """A case's `run`, given the step that runs its tool. `direct` says that no middleware stands in between."""

    def run(case: Case, finding: Finding, approved: bool) -> Steps[Any]:
        token = current.set(ApprovalScope(case, finding, approved=approved, direct=direct))
        try:
            return (yield execute(finding.args))
        finally:
            current.reset(token)

    return run
