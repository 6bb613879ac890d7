"""The audit trail's commands."""

import sys
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import typer

from langgraph_approval.cli.common import AsJson, LedgerUrl, open_ledger, plain_errors, print_json, print_table
from langgraph_approval.ledger.events import Kind
from langgraph_approval.ledger.export import as_dict
from langgraph_approval.rules import text
from langgraph_approval.rules.words import Severity, read_duration

app = typer.Typer()

Moment = Annotated[
    str | None, typer.Option(help="How long ago, such as 24h, or an ISO date or time (UTC if unstated).")
]
_SUMMARY = ("asked", "approve", "edit", "reject", "escalated", "expired", "withdrawn", "ran", "failed", "observed")


def _moment(given: str | None) -> datetime | None:
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(given)
    except ValueError:
        try:
            return datetime.now(UTC) - read_duration(given)
        except ValueError:
            raise ValueError(f"{given!r} is not a time. Write 24h, 2027-01-31 or 2027-01-31T09:00+01:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@app.command()
@plain_errors()
def audit(
    ledger: LedgerUrl,
    kind: Kind | None = None,
    agent: str | None = None,
    tool: str | None = None,
    policy: str | None = None,
    severity: Severity | None = None,
    person: Annotated[str | None, typer.Option(help="The requester, or whoever decided.")] = None,
    request: Annotated[str | None, typer.Option(help="A request's id.")] = None,
    since: Moment = None,
    until: Moment = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    summary: Annotated[bool, typer.Option("--summary", help="Count the events of each policy instead.")] = False,
    export: Annotated[Literal["csv", "jsonl"] | None, typer.Option(help="Write all matches, oldest first.")] = None,
    as_json: AsJson = False,
) -> None:
    """Query the audit trail, newest first."""
    filters: dict[str, Any] = {"kind": kind, "agent": agent, "tool": tool, "policy": policy, "severity": severity}
    filters |= {"person": person, "request_id": request, "since": _moment(since), "until": _moment(until)}
    trail = open_ledger(ledger).audit
    if export:
        trail.export(sys.stdout, export, **filters)
    elif summary and as_json:
        print_json(trail.summary(**filters))
    elif summary:
        counts = ([name, *(found[column] for column in _SUMMARY)] for name, found in trail.summary(**filters).items())
        print_table(("policy", *_SUMMARY), counts, empty="No event of a policy matches.")
    elif as_json:
        print_json([as_dict(event) for event in trail.events(limit=limit, **filters)])
    else:
        rows = (
            (
                f"{event.at:%Y-%m-%d %H:%M:%S}",
                event.decision or event.kind,
                event.tool,
                event.policy,
                event.by or event.requester,
                text.summary(event.args, 80) if event.args else event.reason,
            )
            for event in trail.events(limit=limit, **filters)
        )
        print_table(("time (UTC)", "event", "tool", "policy", "person", "detail"), rows, empty="No event matches.")


@app.command()
@plain_errors()
def prune(
    ledger: LedgerUrl,
    older_than: Annotated[str, typer.Option(help="An age, such as 90d.")],
    as_json: AsJson = False,
) -> None:
    """Delete audit events and finished requests past an age."""
    deleted = open_ledger(ledger).audit.prune(read_duration(older_than))
    print_json({"deleted": deleted}) if as_json else print(f"Deleted {deleted:,} events.")
