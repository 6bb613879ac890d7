"""Routes for the approvers' queue."""

import asyncio
import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from langgraph_approval.ledger.errors import DecisionError, UnknownRequest
from langgraph_approval.ledger.request import Approver, PolicyRequest
from langgraph_approval.rules.arguments import MAX_SIZE
from langgraph_approval.rules.text import summary, visible
from langgraph_approval.rules.words import Severity
from langgraph_approval.server.desk import AtDesk, Desk, Person
from langgraph_approval.server.replies import NOT_JSON, Json, explain
from langgraph_approval.ui.card import card_data, edited_args

router = APIRouter(prefix="/requests", tags=["requests"])

_JSON = "application/json"


class ApprovalRequest(PolicyRequest):
    """A call that waits, or waited, for approvers."""

    # Only for the OpenAPI document: these are properties, which a schema leaves out.
    policy_: str = Field(alias="policy")
    severity_: Severity = Field(alias="severity")
    expires_at_: datetime = Field(alias="expires_at")


class Queue(BaseModel):
    requests: list[ApprovalRequest]
    next: str | None


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    type: Literal["approve", "edit", "reject"]
    message: str | None = None
    """For the audit trail. After a rejection the model gets it too."""
    args: dict[str, Any] | None = None
    """For `edit`: the arguments that replace all the model's."""
    edits: dict[str, str | None] | None = None
    """For `edit`, in place of `args`: the fields that were changed on a card."""

    @model_validator(mode="after")
    def _edit_has_arguments(self) -> Self:
        if (self.args is not None) + (self.edits is not None) != (self.type == "edit"):
            raise ValueError("The type 'edit' needs either args or edits, and the other types take neither.")
        return self


def _whole(request: PolicyRequest) -> dict[str, Any]:
    derived = {"policy": request.policy, "severity": request.severity, "expires_at": request.expires_at}
    return request.model_dump() | derived


def _line(desk: Desk, person: Approver, request: PolicyRequest) -> dict[str, Any]:
    texts = {"tool": request.tool, "agent": request.agent, "requester": request.requester, "policy": request.policy}
    return {
        "id": request.id,
        **{name: text and visible(text) for name, text in texts.items()},
        "summary": summary(request.args),
        "approvals": sum(len(need.approved_by) for need in request.needs),
        "yours": not desk.refusal(person, request, "approve"),
        "severity": request.severity,
        "expires_at": request.expires_at,
    }


def _readable(desk: Desk, person: Approver, request_id: str) -> PolicyRequest:
    request = desk.inbox.ledger.requests.find(request_id)
    if request is None or not desk.may_read(person, request):
        raise UnknownRequest("There is no such request, or it is for a role that you do not have.")
    return request


@router.get("", response_model=Queue)
def list_requests(
    desk: AtDesk,
    person: Person,
    role: str | None = None,
    agent: str | None = None,
    tool: str | None = None,
    policy: str | None = None,
    severity: Severity | None = None,
    requester: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    brief: Annotated[bool, Query(description="Give one line of `summary` in place of the details.")] = False,
) -> Json:
    """What waits for the caller's roles: the highest severity first, then the nearest deadline."""
    roles = person.queues
    found = desk.inbox.ledger.requests.pending(
        roles=roles if role is None else roles & {role},
        agents=[agent] if agent else None,
        tool=tool,
        policy=policy,
        severity=severity,
        requester=requester,
        limit=limit + 1,
        after=_readable(desk, person, after) if after else None,
    )
    page = found[:limit]
    shown = [_line(desk, person, request) if brief else _whole(request) for request in page]
    return Json({"requests": shown, "next": page[-1].id if found[limit:] else None})


@router.get("/{request_id}", response_model=ApprovalRequest)
def get_request(desk: AtDesk, person: Person, request_id: str) -> Json:
    """A request, open or closed. Its approvers, its requester and auditors can read it."""
    return Json(_whole(_readable(desk, person, request_id)))


@router.get("/{request_id}/card", response_model=dict[str, Any])
def get_card(desk: AtDesk, person: Person, request_id: str) -> Json:
    """The request as text for the approval card, with the decisions that the caller may give."""
    request = _readable(desk, person, request_id)
    card = card_data(request, person)
    for decision in tuple(card["decisions"]):
        if error := desk.refusal(person, request, decision):
            card["decisions"].remove(decision)
            card["status"] = str(error)
    return Json(card)


@router.post(
    "/{request_id}/decision",
    response_model=ApprovalRequest,
    max_body_size=2 * MAX_SIZE,
    openapi_extra={"requestBody": {"required": True, "content": {_JSON: {"schema": Decision.model_json_schema()}}}},
)
async def decide(desk: AtDesk, person: Person, request_id: str, http: Request) -> Json:
    """Record a decision. If it closes the request, the run resumes in the background."""
    request, inbox = await asyncio.to_thread(_readable, desk, person, request_id), desk.inbox
    if error := desk.refusal(person, request, "reject"):
        raise error
    # An edit can be large, so the body is read only now, from someone who may decide.
    if not http.headers.get("content-type", "").lower().startswith(_JSON):
        raise DecisionError(NOT_JSON)
    decision, args = await asyncio.to_thread(_read_decision, await http.body(), request)
    if error := desk.refusal(person, request, decision.type):
        raise error
    options: dict[str, Any] = {"by": person, "message": decision.message, "wait": False}
    if decision.type == "edit":
        outcome = await inbox.aedit(request_id, args, **options)
    else:
        outcome = await (inbox.aapprove if decision.type == "approve" else inbox.areject)(request_id, **options)
    return await asyncio.to_thread(lambda: Json(_whole(outcome.request)))


def _read_decision(body: bytes, request: PolicyRequest) -> tuple[Decision, dict[str, Any]]:
    """The decision, and an edit's arguments."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise DecisionError(NOT_JSON)
    try:
        decision = Decision.model_validate(fields)
        return decision, decision.args or {} if decision.edits is None else edited_args(request, decision.edits)
    except ValueError as error:
        raise DecisionError(explain(error)) from None
