"""What goes to the host when a call pauses, and what may come back."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import TypedDict

from langgraph_approval.rules.text import shorten
from langgraph_approval.rules.words import DECISIONS, DecisionType, Remember, Severity

VERSION: Literal[1] = 1
TYPES = ("tool_approval", "approval_pending")


class Clickable(TypedDict, total=False):
    action_requests: list[dict[str, Any]]
    review_configs: list[dict[str, Any]]


class Prompt(Clickable):
    """The value of the gate's interrupt. `approval_pending` has nothing to click, so it lacks the two lists."""

    type: Literal["tool_approval", "approval_pending"]
    version: Literal[1]
    request_id: str
    tool_call_id: str | None
    name: str
    args: dict[str, Any]
    description: str
    message: str | None
    position: int
    path: list[int]
    reason: str
    server: str | None
    agent: str | None
    policy: str | None
    severity: Severity | None
    expires_at: str | None
    notice: str | None
    remember: list[Remember]


class BadAnswer(ValueError):
    """The answer changes nothing. The text becomes the request's notice."""


class EditedAction(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str | None = None
    args: dict[str, Any]


class Decision(BaseModel):
    """An answer to one request. It may also come as the only entry of `{"decisions": [...]}`."""

    model_config = ConfigDict(defer_build=True, strict=True)

    type: DecisionType
    message: str | None = None
    edited_action: EditedAction | None = None
    request_id: str | None = None
    remember: Remember | None = None
    ttl_seconds: Annotated[float, Field(gt=0, le=1e10)] | None = None


def is_prompt(value: object) -> bool:
    return isinstance(value, Mapping) and value.get("type") in TYPES and "request_id" in value


def is_wake(answer: object) -> bool:
    return isinstance(answer, Mapping) and answer.get("type") == "wake"


def read_decision(answer: object) -> Decision:
    """Understand any of the shapes that clients send."""
    outer: Mapping[str, Any] = {}
    if isinstance(answer, Mapping) and "decisions" in answer:
        outer, answer = answer, _only(answer["decisions"])
    elif isinstance(answer, list):
        answer = _from_agent_inbox(_only(answer))
    if not isinstance(answer, Mapping) or outer.get("type") not in (None, answer.get("type")):
        example = '{"type": "approve"}'
        raise BadAnswer(f"An answer is an object such as {example}, with one type of: {', '.join(DECISIONS)}.")
    try:
        decision = Decision.model_validate({**outer, **answer})
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadAnswer(
            shorten(f"In the answer, {'.'.join(map(str, problem['loc']))}: {problem['msg']}.", 300)
        ) from None
    if (decision.type == "edit") != (decision.edited_action is not None):
        raise BadAnswer("New arguments go in edited_action, with the type 'edit'.")
    if decision.type == "respond" and decision.message is None:
        raise BadAnswer("An answer of type 'respond' needs a message.")
    if decision.ttl_seconds and not decision.remember:
        raise BadAnswer("ttl_seconds says how long to remember, so it needs remember.")
    return decision


def _only(answers: object) -> object:
    if not isinstance(answers, list) or len(answers) != 1:
        raise BadAnswer("Each request takes exactly one decision. Answer each by its own interrupt id.")
    return answers[0]


def _from_agent_inbox(answer: object) -> object:
    match answer:
        case {"type": "accept"}:
            return {"type": "approve"}
        case {"type": "ignore"}:
            return {"type": "reject"}
        case {"type": "response", "args": message}:
            # There it is how a person turns a call down in words, so the model must not take it for a result.
            return {"type": "reject", "message": message}
        case {"type": "edit", "args": {"args": args} as action}:
            return {"type": "edit", "edited_action": {"name": action.get("action"), "args": args}}
    return answer
