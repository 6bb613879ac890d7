"""The approvers' commands."""

import json
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from langgraph_approval.cli.common import AsJson, load_object, open_ledger, plain_errors, print_json, print_table
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.request import Approver, PolicyRequest
from langgraph_approval.rules import text
from langgraph_approval.rules.words import Severity

if TYPE_CHECKING:
    from langgraph_approval.inbox.inbox import Inbox, Outcome
    from langgraph_approval.ledger.ledger import Ledger

app = typer.Typer()

LedgerOption = Annotated[str | None, typer.Option("--ledger", envvar="APPROVAL_LEDGER", help="The ledger's URL.")]
InboxOption = Annotated[
    str | None,
    typer.Option("--inbox", envvar="APPROVAL_INBOX", help="Your Inbox, as file.py:name or module:name. It can resume."),
]
RequestId = Annotated[str, typer.Argument(help="The request's id.")]
Name = Annotated[str, typer.Option("--as", envvar="APPROVAL_NAME", help="Your name, for the audit trail.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role that you hold. Repeat it for several.")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="Your reason.")]


def _ledger(ledger: str | None, inbox: str | None) -> "Ledger":
    """For reading, which needs no inbox and so no LangGraph import."""
    if inbox is not None:
        return _open(ledger, inbox).ledger
    if ledger is None:
        raise ValueError("Say where the requests are: pass --ledger URL, or --inbox file.py:name.")
    return open_ledger(ledger)


def _open(ledger: str | None, inbox: str | None) -> "Inbox":
    from langgraph_approval.inbox.inbox import Inbox

    if inbox is None:
        return Inbox(_ledger(ledger, None))
    if not isinstance(found := load_object(inbox), Inbox):
        raise ValueError(f"{inbox} is a {type(found).__name__}. Name an Inbox.")
    return found


def _as_json(request: PolicyRequest) -> dict[str, Any]:
    derived = {"policy": request.policy, "severity": request.severity, "expires_at": request.expires_at}
    return request.model_dump(exclude={"args_schema"}) | derived


def _time_left(request: PolicyRequest) -> str:
    seconds = max(0, int((request.expires_at - datetime.now(UTC)).total_seconds()))
    return f"{seconds // 60} min" if seconds >= 60 else f"{seconds} s"


@app.command("list")
@plain_errors()
def list_requests(
    ledger: LedgerOption = None,
    inbox: InboxOption = None,
    role: str | None = None,
    agent: str | None = None,
    tool: str | None = None,
    policy: str | None = None,
    severity: Severity | None = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 50,
    after: Annotated[str | None, typer.Option(help="The id of the last request of the page before.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the requests that wait for approvers, the most urgent first."""
    requests = _ledger(ledger, inbox).requests
    page = requests.pending(
        roles=[role] if role else None,
        agents=[agent] if agent else None,
        tool=tool,
        policy=policy,
        severity=severity,
        limit=limit,
        after=requests.get(after) if after else None,
    )
    if as_json:
        print_json([_as_json(request) for request in page])
    for request in () if as_json else page:
        # One request to a block, so that a narrow terminal never folds an id that must be copied.
        print(f"{request.id}  {request.severity}, {_time_left(request)} left")
        print(text.visible(f"  {request.tool}({text.summary(request.args)})"))
        print(text.visible(f"  policy {request.policy}, requested by {request.requester or 'an unnamed user'}"))
    if not page and not as_json:
        print("No request is waiting.")


@app.command()
@plain_errors()
def show(
    request_id: RequestId, ledger: LedgerOption = None, inbox: InboxOption = None, as_json: AsJson = False
) -> None:
    """Show one request with all its arguments."""
    request = _ledger(ledger, inbox).requests.get(request_id)
    if as_json:
        return print_json(_as_json(request))
    facts = {
        "tool": request.tool,
        "status": f"open, {_time_left(request)} left" if request.status == "open" else request.status,
        "decided by": request.decided_by,
        "message": request.message,
        "requester": request.requester,
        "agent": request.agent,
        "server": request.server,
        "reason": request.reason,
        "notice": request.notice,
    }
    rows = [(name, value) for name, value in facts.items() if value]
    for need in request.needs:
        progress = "confirmed" if need.confirmed else f"{len(need.approved_by)} of {need.approvals} approvals"
        rows.append(("policy", f"{need.policy} ({need.severity}): {progress}, role {need.role or 'any'}"))
    print_table(("request", request.id), rows, empty="")
    print(f"\n{text.details(request.args)}")
    return None


@app.command()
@plain_errors()
def approve(
    request_id: RequestId,
    name: Name,
    roles: Roles = None,
    edit: Annotated[str | None, typer.Option(help="The arguments to change, as a JSON object.")] = None,
    message: Message = None,
    ledger: LedgerOption = None,
    inbox: InboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Approve a request."""
    opened, by = _open(ledger, inbox), Approver(name, roles or ())
    if edit is None:
        outcome = opened.approve(request_id, by=by, message=message)
    else:
        outcome = opened.edit(request_id, opened.get(request_id).args | text.json_object(edit), by=by, message=message)
    _report(outcome, as_json)


@app.command()
@plain_errors()
def reject(
    request_id: RequestId,
    name: Name,
    roles: Roles = None,
    message: Message = None,
    ledger: LedgerOption = None,
    inbox: InboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Reject a request."""
    _report(_open(ledger, inbox).reject(request_id, by=Approver(name, roles or ()), message=message), as_json)


def _report(outcome: "Outcome", as_json: bool) -> None:
    request, error = outcome.request, outcome.error and f"{type(outcome.error).__name__}: {outcome.error}"
    if as_json:
        print_json({"request": _as_json(request), "resumed": outcome.result is not None, "error": error})
    elif request.status == "open":
        print("Recorded. The request needs more approvals.")
    elif error:
        print(text.visible(f"The request is {request.status}, but its run failed ({error}). A sweep tries again."))
    else:
        after = "Its run has resumed." if outcome.result is not None else "The next sweep resumes its run."
        print(f"The request is {request.status}. {after}")


@app.command()
@plain_errors()
def sweep(
    ledger: LedgerOption = None,
    inbox: InboxOption = None,
    every: Annotated[float | None, typer.Option(min=0.1, help="Keep sweeping, this many seconds apart.")] = None,
    as_json: AsJson = False,
) -> None:
    """Escalate and expire requests. With --inbox, also notify, withdraw and resume."""
    opened = _open(ledger, inbox)
    while True:
        try:
            counts = asdict(opened.sweep())
        except LedgerError as error:
            if every is None:
                raise
            typer.echo(f"Error: {error}", err=True)
        else:
            if every is None or any(counts.values()):
                print(
                    json.dumps(counts) if as_json else ", ".join(f"{n} {name}" for name, n in counts.items()),
                    flush=True,
                )
        if every is None:
            return
        time.sleep(every)
