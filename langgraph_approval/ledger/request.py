"""A request under policies, and every step that it can take. Pure: the store makes the steps durable."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from langgraph_approval.ledger.errors import DecisionError, NotPermitted, RequestClosed
from langgraph_approval.ledger.events import Event, Kind, clip
from langgraph_approval.rules import html
from langgraph_approval.rules.policy import Policy, Routing
from langgraph_approval.rules.secrets import mask
from langgraph_approval.rules.words import SEVERITIES, DecisionType, Severity

Status = Literal["open", "approved", "edited", "rejected", "expired", "withdrawn"]
"""`edited`: the arguments were changed and more approvals are needed, so a new request takes its place."""

GENERAL = ""
"""The role of the general queue."""
LEFT_BEHIND = "The conversation moved on before it was decided."


@dataclass(frozen=True, slots=True)
class Approver:
    """A person who decides in the inbox. The host vouches for the name and the roles."""

    name: str
    roles: Collection[str] = field(default_factory=frozenset)
    general: bool = True
    """Whether they may decide for policies that name no role."""

    def __post_init__(self) -> None:
        if not self.name or not isinstance(self.name, str):
            raise ValueError(f"An approver needs a name, for the audit trail. Got {self.name!r}.")
        object.__setattr__(self, "roles", frozenset([self.roles] if isinstance(self.roles, str) else self.roles))

    @property
    def queues(self) -> set[str]:
        return ({*self.roles} - {GENERAL}) | ({GENERAL} if self.general else set())


class Need(BaseModel):
    """One policy's demand on one request, fixed when the request is made."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    policy: str
    severity: Severity
    routing: Routing
    role: str | None
    approvals: int
    opens_at: datetime
    """When it reaches the approvers. Until then it is the chatting user's to confirm."""
    expires_at: datetime
    waiting_message: str
    inline: bool
    confirmed: bool = False
    approved_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, policy: Policy, tool: str, now: datetime, *, attended: bool) -> Self:
        inline = policy.routing == "self" and attended
        opens_at = now + policy.inline_timeout if inline else now
        return cls(
            policy=policy.name,
            severity=policy.severity,
            routing=policy.routing,
            role=policy.role,
            approvals=policy.approvals,
            opens_at=opens_at,
            expires_at=opens_at + policy.timeout,
            waiting_message=policy.waiting_message_for(tool),
            inline=inline,
        )

    @property
    def met(self) -> bool:
        return self.confirmed or len(self.approved_by) >= self.approvals

    @property
    def terms(self) -> tuple[object, ...]:
        """Who must approve. An approval under other terms does not count."""
        return self.policy, self.routing, self.role, self.approvals


class PolicyRequest(BaseModel):
    """A call that waits for the approval of one or more policies. Its arguments never change while it is open."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    id: str
    thread_id: str
    tool: str
    args: dict[str, Any]
    """With secrets masked."""
    args_schema: dict[str, Any] | None = None
    secret: tuple[str, ...] = ()
    server: str | None = None
    agent: str | None = None
    """The agent that is calling."""
    owner: str | None = None
    """The agent whose thread it is. It differs from `agent` when a subagent is calling."""
    requester: str | None = None
    description: str
    reason: str
    notice: str | None = None
    decisions: tuple[DecisionType, ...]
    created_at: datetime
    needs: tuple[Need, ...]
    status: Status = "open"
    decided_by: str | None = None
    decision: DecisionType | None = None
    message: str | None = None
    edited_args: dict[str, Any] | None = None

    @property
    def policies(self) -> tuple[str, ...]:
        return tuple(need.policy for need in self.needs)

    @property
    def policy(self) -> str:
        return ", ".join(self.policies)

    @property
    def severity(self) -> Severity:
        return max((need.severity for need in self.needs), key=SEVERITIES.index)

    @property
    def unmet(self) -> list[Need]:
        return [need for need in self.needs if not need.met]

    @property
    def inline(self) -> bool:
        """Whether the chatting user can still confirm it."""
        return self.status == "open" and any(need.inline for need in self.unmet)

    @property
    def expires_at(self) -> datetime:
        return min(need.expires_at for need in self.unmet or self.needs)

    @property
    def due_at(self) -> datetime | None:
        """Its next deadline."""
        if self.status != "open":
            return None
        return min(need.opens_at if need.inline else need.expires_at for need in self.unmet)

    def event(self, kind: Kind, **fields: Any) -> Event:
        return Event(
            kind=kind,
            tool=self.tool,
            server=self.server,
            agent=self.owner or self.agent,
            thread_id=self.thread_id,
            request_id=self.id,
            policies=self.policies,
            severity=self.severity,
            requester=self.requester,
            **fields,
        )

    def at(self, now: datetime) -> tuple[Self, list[Event]]:
        """Apply the deadlines that have passed. Every read and write starts here, so they hold without a sweeper."""
        if self.due_at is None or now < self.due_at:
            return self, []
        late = [need for need in self.unmet if need.inline and need.opens_at <= min(now, self.expires_at)]
        events = [self.event("escalated", at=min(need.opens_at for need in late))] if late else []
        request = self._changing(late, inline=False)
        if self.expires_at <= now:
            return request.model_copy(update={"status": "expired"}), [
                *events,
                self.event("expired", at=self.expires_at),
            ]
        return request, events

    def withdrawn(self, reason: str) -> tuple[Self, list[Event]]:
        if self.status != "open":
            return self, []
        request = self.model_copy(update={"status": "withdrawn", "message": reason})
        return request, [self.event("withdrawn", reason=reason)]

    def following(self, earlier: "PolicyRequest") -> Self:
        """Keep the approvals that an earlier request for the same arguments gathered under the same terms."""
        progress = {need.terms: need.model_dump(include={"confirmed", "approved_by"}) for need in earlier.needs}
        needs = tuple(need.model_copy(update=progress.get(need.terms)) for need in self.needs)
        if all(need.met for need in needs):
            outcome = {"status": "approved", "decision": "approve", "decided_by": earlier.decided_by}
            return self.model_copy(update={"needs": needs, **outcome})
        return self.model_copy(update={"needs": needs})

    def needs_for(self, by: Approver, decision: DecisionType = "approve") -> list[Need]:
        """The needs that this person's decision counts for. Raises if there are none."""
        self._must_be_open()
        queued = [need for need in self.unmet if not need.inline]
        if not queued:
            raise NotPermitted("The requester can still confirm this. It reaches the approvers if they do not.")
        theirs = [need for need in queued if (need.role or GENERAL) in by.queues]
        if not theirs:
            roles = " or ".join(sorted({repr(need.role) if need.role else "of the general queue" for need in queued}))
            raise NotPermitted(f"{by.name} lacks the role {roles}, which this request needs.")
        if decision != "reject" and by.name == self.requester:
            raise NotPermitted("Requesters cannot approve their own request. Ask another approver.")
        if decision == "approve" and all(by.name in need.approved_by for need in theirs):
            raise NotPermitted(f"{by.name} has approved this already. It needs a different approver.")
        return theirs

    def decided(
        self,
        decision: DecisionType,
        by: Approver | str | None,
        *,
        message: str | None = None,
        args: Mapping[str, Any] | None = None,
    ) -> tuple[Self, list[Event]]:
        """Take the decision of an approver or, given a plain name or none, of the chatting user."""
        name: str | None
        if isinstance(by, Approver):
            theirs, name = self.needs_for(by, decision), by.name
        elif self.inline:
            theirs, name = [need for need in self.unmet if need.inline], by
        else:
            self._must_be_open()
            raise NotPermitted("This request is with the approvers. Only they can decide it.")
        if decision not in self.decisions:
            raise DecisionError(f"{decision!r} is not allowed for this request. Use: {', '.join(self.decisions)}.")

        edited = mask(dict(args), self.secret) if args is not None else None
        shown, truncated = clip(edited) if edited is not None else (None, False)
        event = self.event("decided", by=name, decision=decision, reason=message, args=shown, truncated=truncated)
        outcome = {"decided_by": name, "decision": decision, "message": message, "edited_args": edited}
        if decision in ("reject", "respond"):
            return self.model_copy(update={"status": "rejected", **outcome}), [event]

        # Nobody else has seen the edited arguments, so their approvals lapse.
        request = self._changing(self.needs, confirmed=False, approved_by=()) if decision == "edit" else self
        policies = {need.policy for need in theirs}
        for need in (need for need in request.needs if need.policy in policies):
            if isinstance(by, Approver):
                request = request._changing([need], approved_by=tuple(dict.fromkeys((*need.approved_by, by.name))))
            else:
                request = request._changing([need], confirmed=True)
        if not request.unmet or decision == "edit":
            request = request.model_copy(update={"status": "edited" if request.unmet else "approved", **outcome})
        return request, [event]

    def _repr_html_(self) -> str:
        rows = [("Why", self.reason), ("Asked by", self.requester), ("Severity", self.severity)]
        for need in self.needs:
            rows.append(
                (need.policy, f"{len(need.approved_by)} of {need.approvals} from {need.role or 'any approver'}")
            )
        return html.table(f"{self.tool}: {self.status}", rows, self.args)

    def _must_be_open(self) -> None:
        if self.status != "open":
            who = f" by {self.decided_by}" if self.decided_by else ""
            raise RequestClosed(f"Request {self.id} is no longer open: it was {self.status}{who}.")

    def _changing(self, which: Sequence[Need], **changes: Any) -> Self:
        needs = tuple(need.model_copy(update=changes) if need in which else need for need in self.needs)
        return self.model_copy(update={"needs": needs})
