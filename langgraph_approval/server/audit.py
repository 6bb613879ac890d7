"""Routes for the audit trail."""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from langgraph_approval.ledger import export
from langgraph_approval.ledger.audit import Filters
from langgraph_approval.ledger.events import Event, Kind
from langgraph_approval.rules.text import details, visible
from langgraph_approval.rules.words import Severity
from langgraph_approval.server.desk import AtDesk, auditor
from langgraph_approval.server.replies import Json

router = APIRouter(prefix="/audit", tags=["audit"], dependencies=[Depends(auditor)])

Moment = Annotated[datetime | None, Query(description="UTC, unless it names a time zone.")]


class Events(BaseModel):
    events: list[Event]
    next: str | None


async def _filters(
    kind: Annotated[list[Kind] | None, Query()] = None,
    agent: str | None = None,
    tool: str | None = None,
    policy: str | None = None,
    severity: Severity | None = None,
    person: Annotated[str | None, Query(description="The requester, or whoever decided.")] = None,
    request_id: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> Filters:
    since, until = (at and at.replace(tzinfo=at.tzinfo or UTC) for at in (since, until))
    return Filters(
        kind=kind, agent=agent, tool=tool, policy=policy, severity=severity, person=person, request_id=request_id,
        since=since, until=until,
    )  # fmt: skip


Filtered = Annotated[Filters, Depends(_filters)]


def _as_text(event: Event) -> dict[str, Any]:
    fields = export.as_dict(event) | {"policies": event.policy, "situation": None}
    texts = {name: visible(value) if isinstance(value, str) else value for name, value in fields.items()}
    return texts | {"args": details(event.args or {})}


@router.get("/events", response_model=Events)
def list_events(
    desk: AtDesk,
    filters: Filtered,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[
        str | None, Query(pattern=r"^\d{1,10}\.\d{6}_\d{1,18}$", description="The `next` of the page before.")
    ] = None,
    text: Annotated[
        bool, Query(description="Give policies and arguments as text, invisible characters escaped.")
    ] = False,
) -> Json:
    """One page, newest first."""
    last = None
    if after:
        at, id_ = after.split("_")
        last = Event(kind="asked", tool="", at=datetime.fromtimestamp(float(at), UTC), id=int(id_))
    found = desk.inbox.ledger.audit.events(limit=limit + 1, after=last, **filters)
    page = found[:limit]
    cursor = f"{page[-1].at.timestamp():.6f}_{page[-1].id}" if found[limit:] else None
    return Json({"events": list(map(_as_text if text else export.as_dict, page)), "next": cursor})


@router.get("/summary", response_model=dict[str, dict[str, int]])
def summarise(desk: AtDesk, filters: Filtered) -> Json:
    """For each policy, the count of each kind of event and decision. `observed` is what it would have stopped."""
    return Json(desk.inbox.ledger.audit.summary(**filters))


@router.get("/timeline", response_model=dict[datetime, dict[Kind, int]])
def timeline(
    desk: AtDesk, filters: Filtered, step: Annotated[int, Query(ge=60, le=10**8, description="In seconds.")] = 3600
) -> Json:
    """The count of each kind of event, by the start of each stretch of time that has any."""
    counts = desk.inbox.ledger.audit.timeline(timedelta(seconds=step), **filters)
    return Json({at.isoformat(): kinds for at, kinds in counts.items()})


@router.get("/export", response_class=StreamingResponse)
def export_events(desk: AtDesk, filters: Filtered, format: export.Format = "csv") -> StreamingResponse:
    """All matching events as a file, oldest first."""

    def chunks() -> Iterator[str]:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
            desk.inbox.ledger.audit.export(file, format, **filters)
            file.seek(0)
            yield ""
            while chunk := file.read(1 << 16):
                yield chunk

    # The file is complete before the status is sent, so a failure cannot pass for a short export.
    next(body := chunks())
    media_type = "text/csv" if format == "csv" else "application/jsonl"
    return StreamingResponse(body, 200, {"Content-Disposition": f'attachment; filename="audit.{format}"'}, media_type)
