"""Where approvers work."""

import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack, cast

from langgraph_approval.gate import schemas
from langgraph_approval.gate.steps import Steps, adrive, blocking, drive, isolated, until
from langgraph_approval.inbox.notify import Channels, Notifier
from langgraph_approval.inbox.resumer import Restore, Resumed, Resumer
from langgraph_approval.inbox.workers import Workers
from langgraph_approval.ledger.errors import DecisionError
from langgraph_approval.ledger.ledger import Ledger
from langgraph_approval.ledger.request import Approver, PolicyRequest
from langgraph_approval.rules.arguments import ArgumentError, check_limits
from langgraph_approval.rules.secrets import unmask, without_secret_fields
from langgraph_approval.rules.words import DecisionType, Severity

_PER_SWEEP = 500
"""Deadlines and resumes that one sweep takes on."""
_CHECKS_PER_SWEEP = 20
"""Open requests whose threads one sweep looks at, so that its cost does not grow with the queue."""
_RESUMES = 32
_MAX_MESSAGE = 10_000


class Listing(TypedDict, total=False):
    """Which requests. Each filter that is given must hold."""

    by: Approver | None
    """Those in this person's queues: their roles' and the general one."""
    role: str | None
    agent: str | None
    tool: str | None
    policy: str | None
    severity: Severity | None
    requester: str | None
    limit: int
    after: PolicyRequest | None
    """The last request of the page before."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """A recorded decision, and what came of it."""

    request: PolicyRequest
    """Still open if more approvals are needed."""
    result: Any = None
    """What the resumed run returned."""
    error: Exception | None = None
    """Why the run could not be resumed, or failed. The decision stands, and the sweeper tries again."""


@dataclass(frozen=True, slots=True)
class Sweep:
    """What one sweep did."""

    escalated: int
    expired: int
    withdrawn: int
    resumed: int
    """Threads whose resume was started."""


class Inbox:
    """Lists requests, records decisions and resumes the runs. Each method has an async twin with the prefix `a`.

    Args:
        ledger: The gates' ledger.
        agent: A compiled graph or a LangGraph server client. To serve several graphs, a dict of them by their gates'
            `agent` names. Without it, decisions are recorded and another inbox's sweep resumes the runs.
        channels: Apprise URLs or functions by role, with `general` for requests that name no role.
        console: The address of the web console, for the link in notifications.
        context: Given a request and its run's stored context, returns the context to resume with. Use it to put back
            credentials and live objects, which are not stored.
        configurable: The same for the run's `config["configurable"]`.
    """

    def __init__(
        self,
        ledger: Ledger,
        agent: object = None,
        *,
        channels: Channels | None = None,
        console: str | None = None,
        context: Restore | None = None,
        configurable: Restore | None = None,
    ) -> None:
        self.ledger = ledger
        self._resumer = Resumer(ledger, agent, {"context": context, "configurable": configurable})
        self._listed = list(agent) if isinstance(agent, Mapping) else None
        self._notifier = Notifier(ledger, {} if channels is None else channels, console)
        self._resumes, self._deliveries = Workers(_RESUMES), Workers(_RESUMES)
        # Requests filed in this process go out at once. The ledger must not keep the inbox alive for that.
        notify = weakref.WeakMethod(self._notify)
        ledger.requests.listeners.append(listener := lambda: (notify() or bool)())
        weakref.finalize(self, ledger.requests.listeners.remove, listener)

    def pending(self, **listing: Unpack[Listing]) -> list[PolicyRequest]:
        """One page of what waits for approvers: the highest severity first, then the nearest deadline."""
        options = cast(dict[str, Any], listing)
        by, role, agent = (options.pop(key, None) for key in ("by", "role", "agent"))
        roles = None if by is None else by.queues
        if role is not None:
            roles = {role} if roles is None else roles & {role}
        return self.ledger.requests.pending(roles=roles, agents=[agent] if agent else self._listed, **options)

    def get(self, request_id: str) -> PolicyRequest:
        """A request, open or closed."""
        return self.ledger.requests.get(request_id)

    def approve(self, request_id: str, *, by: Approver, message: str | None = None, wait: bool = True) -> Outcome:
        """Record the approval. If it was the last one needed, resume the run: at once, or in the background."""
        return drive(self._decide(request_id, "approve", by, message, None, wait))

    def edit(
        self, request_id: str, args: Mapping[str, Any], *, by: Approver, message: str | None = None, wait: bool = True
    ) -> Outcome:
        """Approve with these arguments in place of all the model's. Secret ones keep their values."""
        return drive(self._decide(request_id, "edit", by, message, args, wait))

    def reject(self, request_id: str, *, by: Approver, message: str | None = None, wait: bool = True) -> Outcome:
        """End the request. The model gets the message and carries on."""
        return drive(self._decide(request_id, "reject", by, message, None, wait))

    def sweep(self, *, wait: float = 1.0) -> Sweep:
        """Escalate, expire, withdraw, notify and resume. After `wait` seconds the rest goes on in the background."""
        return drive(self._sweep(wait))

    async def apending(self, **listing: Unpack[Listing]) -> list[PolicyRequest]:
        return await adrive(blocking(partial(self.pending, **listing)))

    async def aget(self, request_id: str) -> PolicyRequest:
        return await adrive(blocking(self.get, request_id))

    async def aapprove(
        self, request_id: str, *, by: Approver, message: str | None = None, wait: bool = True
    ) -> Outcome:
        return await adrive(self._decide(request_id, "approve", by, message, None, wait))

    async def aedit(
        self, request_id: str, args: Mapping[str, Any], *, by: Approver, message: str | None = None, wait: bool = True
    ) -> Outcome:
        return await adrive(self._decide(request_id, "edit", by, message, args, wait))

    async def areject(self, request_id: str, *, by: Approver, message: str | None = None, wait: bool = True) -> Outcome:
        return await adrive(self._decide(request_id, "reject", by, message, None, wait))

    async def asweep(self, *, wait: float = 1.0) -> Sweep:
        return await adrive(self._sweep(wait))

    def _decide(
        self,
        request_id: str,
        decision: DecisionType,
        by: Approver,
        message: str | None,
        args: Mapping[str, Any] | None,
        wait: bool,
    ) -> Steps[Outcome]:
        if not isinstance(by, Approver):
            raise TypeError(f"by= takes an Approver, as in Approver('bob', roles={{'finance'}}). Got {by!r}.")
        if message and len(message) > _MAX_MESSAGE:
            raise DecisionError(f"The message is over {_MAX_MESSAGE:,} characters long. Shorten it.")
        if sleeper := (yield from blocking(self.ledger.wakes.find, request_id)):
            yield from isolated(self._resumer.withdraw_if_left(sleeper))

        def step(request: PolicyRequest) -> Any:
            if decision == "edit":
                request.needs_for(by, decision)
                _check_edit(request, args)
            return request.decided(decision, by, message=message, args=args)

        request = yield from blocking(self.ledger.requests.change, request_id, step)
        resumed, job = Resumed(), partial(self._resumer.resume, request.thread_id)
        if self._resumer and request.status != "open":
            if wait:
                resumed = yield from isolated(job())
            else:
                yield self._resumes.start(request.thread_id, job)
        return Outcome(request, resumed.result, resumed.error)

    def _sweep(self, wait: float) -> Steps[Sweep]:
        ledger, resumer = self.ledger, self._resumer
        timed = yield from blocking(ledger.requests.apply_deadlines, _PER_SWEEP)
        self._notify()
        withdrawn = resumed = 0
        deadline = time.monotonic() + wait
        if resumer:
            due = yield from blocking(ledger.wakes.due, resumer.owners, _PER_SWEEP)
            for thread_id in dict.fromkeys(sleeper.thread_id for sleeper in due):
                if self._resumes.has(thread_id):
                    continue
                yield from until(lambda: self._resumes.has_room or time.monotonic() >= deadline)
                resumed += yield self._resumes.start(thread_id, partial(resumer.resume, thread_id))
            for sleeper in (yield from blocking(ledger.wakes.unchecked, resumer.owners, _CHECKS_PER_SWEEP)):
                withdrawn += yield from isolated(resumer.withdraw_if_left(sleeper))
        yield from until(lambda: (self._resumes.idle and self._deliveries.idle) or time.monotonic() >= deadline)
        expired = sum(request.status == "expired" for request in timed)
        return Sweep(len(timed) - expired, expired, withdrawn, resumed)

    def _notify(self) -> None:
        for key in self._notifier.keys:
            self._deliveries.start_thread(key, partial(blocking, self._notifier.deliver, key))


def _check_edit(request: PolicyRequest, args: object) -> None:
    """The gate checks the edit again, against the tool itself and the rules, when the run resumes."""
    try:
        if not isinstance(args, dict):
            raise ArgumentError("The arguments must be a dict.")
        check_limits(args)
        unmask(args, request.args, request.secret)
        schemas.validator(request.args_schema and without_secret_fields(request.args_schema, request.secret))(args)
    except ArgumentError as error:
        raise DecisionError(f"The edit was not accepted. {error}") from None
