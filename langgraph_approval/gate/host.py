"""The host's side of a pause: find the requests, and build the commands that answer them."""

import time
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self, get_args

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.types import Command

from langgraph_approval.gate import wire
from langgraph_approval.gate.state import GRANTS, MODE
from langgraph_approval.rules import html
from langgraph_approval.rules.grants import Period, in_force
from langgraph_approval.rules.words import DecisionType, Remember, Severity


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A call that waits for a decision."""

    id: str
    """Also the id of its interrupt."""
    tool: str
    args: dict[str, Any]
    reason: str
    notice: str | None
    """Why it is being shown again, such as what was wrong with the last answer."""
    description: str = field(repr=False)
    agent: str | None
    server: str | None
    policy: str | None
    severity: Severity | None
    expires_at: datetime | None
    waiting: bool
    """True while it is with the approvers. No answer from the chat counts then."""
    message: str | None = field(repr=False)
    """What to show while it waits."""
    decisions: tuple[DecisionType, ...] = field(repr=False)
    remember: tuple[Remember, ...] = field(repr=False)
    args_schema: dict[str, Any] | None = field(repr=False)
    tool_call_id: str | None = field(repr=False)
    position: int = field(repr=False)

    @classmethod
    def from_prompt(cls, value: Mapping[str, Any]) -> Self:
        if value["version"] != wire.VERSION:
            raise ValueError(f"This request has version {value['version']!r}. Upgrade langgraph-approval to read it.")
        [review] = value.get("review_configs", [{}])
        same = ("args", "reason", "notice", "description", "agent", "server", "policy", "severity", "message")
        return cls(
            id=value["request_id"],
            tool=value["name"],
            expires_at=value["expires_at"] and datetime.fromisoformat(value["expires_at"]),
            waiting=value["type"] == "approval_pending",
            decisions=tuple(review.get("allowed_decisions", ())),
            remember=tuple(value["remember"]),
            args_schema=review.get("args_schema"),
            **{key: value[key] for key in (*same, "tool_call_id", "position")},
        )

    def approve(self, *, remember: Remember | None = None, ttl: timedelta | None = None) -> Command[Any]:
        """Run the call. `remember` leaves a grant, for `ttl` or else until the mode changes."""
        return self._answer("approve", remember=remember, ttl_seconds=_seconds(ttl))

    def edit(
        self, args: Mapping[str, Any], *, remember: Remember | None = None, ttl: timedelta | None = None
    ) -> Command[Any]:
        """Run the call with these arguments in place of all the model's."""
        action = {"name": self.tool, "args": dict(args)}
        return self._answer("edit", edited_action=action, remember=remember, ttl_seconds=_seconds(ttl))

    def reject(self, message: str | None = None) -> Command[Any]:
        """Do not run the call, and tell the model why."""
        return self._answer("reject", message=message)

    def respond(self, message: str) -> Command[Any]:
        """Do not run the call, and give the model this as its result."""
        return self._answer("respond", message=message)

    def _repr_html_(self) -> str:
        title = f"{self.tool} is with the approvers" if self.waiting else f"{self.tool} needs a decision"
        due = self.expires_at and f"{self.expires_at:%Y-%m-%d %H:%M %Z}"
        rows = {"Why": self.reason, "Notice": self.notice, "Server": self.server, "Agent": self.agent}
        return html.table(title, (rows | {"Severity": self.severity, "Due": due}).items(), self.args)

    def _answer(self, kind: DecisionType, **fields: Any) -> Command[Any]:
        if fields.get("remember") not in (None, *get_args(Remember)):
            raise ValueError(f"remember= takes 'same_arguments' or 'tool'. Got {fields['remember']!r}.")
        given = {key: value for key, value in fields.items() if value is not None}
        return Command(resume={self.id: {"type": kind, "request_id": self.id, **given}})


def _seconds(ttl: timedelta | None) -> float | None:
    return None if ttl is None else ttl.total_seconds()


def pending(source: object) -> list[Request]:
    """The requests in a result, a snapshot, a stream chunk or an SDK reply, in the model's order."""
    last = source[-1] if isinstance(source, list) and source else None
    if isinstance(source, Iterator | AsyncIterator | Awaitable | Runnable) or isinstance(last, BaseMessage):
        # An empty list would read as "nothing waits".
        raise TypeError(
            f"pending() cannot look inside a {type(source).__name__}. Pass all that invoke() returned (awaited, if "
            "async), a snapshot from get_state(), or each chunk of a stream."
        )
    prompts = {value["request_id"]: value for value in _prompts(source)}
    return [
        Request.from_prompt(value) for value in sorted(prompts.values(), key=lambda v: (v["path"], v["request_id"]))
    ]


def part_of(source: object, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def _prompts(source: object) -> Iterator[Any]:
    # Only interrupts are searched. Messages and state hold text from the model, which could imitate a request.
    for found in interrupts_in(source):
        if wire.is_prompt(value := part_of(found, "value")):
            yield value


def interrupts_in(source: object) -> Iterator[object]:
    if type(source) is tuple and source and not part_of(source[-1], "id"):  # (namespace, mode, chunk)
        yield from interrupts_in(source[-1])
    elif type(source) in (list, tuple):
        for each in source:  # type: ignore[attr-defined]
            yield from [each] if part_of(each, "id") else interrupts_in(each)
    elif (found := part_of(source, "__interrupt__") or part_of(source, "interrupts")) and isinstance(found, Mapping):
        yield from (each for by_task in found.values() for each in by_task)
    elif found:
        yield from found
    elif part_of(source, "event") == "on_chain_stream":  # From `astream_events`.
        yield from interrupts_in(part_of(part_of(source, "data"), "chunk"))
    elif part_of(source, "event") or part_of(source, "ns") is not None:  # A stream part wraps its chunk.
        yield from interrupts_in(part_of(source, "data"))


def resume(*answers: Command[Any], update: Mapping[str, Any] | None = None) -> Command[Any]:
    """Join answers into one command. `update` changes the state in the same step, such as the mode."""
    joined: dict[str, Any] = {}
    for answer in answers:
        if not isinstance(answer, Command) or not isinstance(answer.resume, dict) or answer.update:
            raise TypeError(f"resume() takes what approve(), edit(), reject() and respond() return. Got {answer!r}.")
        for request_id, decision in answer.resume.items():
            if joined.setdefault(request_id, decision) != decision:
                raise ValueError(f"Request {request_id} was given two different decisions. Give it one.")
    return Command(resume=joined, update=update and dict(update))


@dataclass(frozen=True, slots=True)
class Grant:
    """A remembered approval."""

    id: str
    tool: str
    scope: Remember
    label: str
    expires_at: datetime | None

    def revoke(self) -> Command[Any]:
        return Command(update={GRANTS: {self.id: None}})


def grants(source: object) -> list[Grant]:
    """The grants in force in a result, a snapshot or an SDK reply."""
    states = (source, part_of(source, "values"), part_of(source, "value"))
    state = next((each for each in states if part_of(each, GRANTS)), None)
    mode, now = part_of(state, MODE), time.time()
    return [
        Grant(key, g["tool"], g["scope"], g["label"], g["expires_at"] and datetime.fromtimestamp(g["expires_at"], UTC))
        for key, g in (part_of(state, GRANTS) or {}).items()
        if in_force(g, Period(mode or g.get("mode"), getattr(mode, "changes", g.get("mode_changes", 0))), now)
    ]
