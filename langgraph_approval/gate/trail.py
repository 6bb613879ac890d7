"""A call's audit events, and their way to the ledger and to `on_event`."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.ledger.events import Event, Kind, clip
from langgraph_approval.rules.secrets import mask, scrub
from langgraph_approval.rules.text import shorten
from langgraph_approval.rules.words import SEVERITIES

logger = logging.getLogger("langgraph_approval")


def events(
    case: Case,
    finding: Finding,
    kind: Kind,
    record: Record | None = None,
    *,
    first: bool = False,
    reason: str | None = None,
    **fields: Any,
) -> list[Event]:
    """The event, if anyone listens. A call's `first` carries the verdict, and brings one for each observing policy."""
    if not any(gate.ledger or gate.on_event for gate in case.gates):
        return []
    asked = record if record and record.round >= 0 else None
    needs = asked.needs if asked else ()
    reason = reason or (finding.verdict.reason if first else None)
    common: dict[str, Any] = {
        "tool": case.name,
        "server": case.spec.info.server,
        "agent": case.owner,
        "thread_id": case.task.thread_id if case.task and case.task.checkpointer else None,
        "request_id": asked and case.request_id(asked),
        "requester": asked.requester if asked else case.thread.user,
    }
    if first or kind == "asked" or fields.get("decision") == "edit":
        common["args"], common["truncated"] = clip(mask(finding.values, finding.secret))
    observed = {p.name: p for opinion in finding.opinions for p in opinion.verdict.observed if first}
    return [
        *(Event(kind="observed", policies=(p.name,), severity=p.severity, **common) for p in observed.values()),
        Event(
            kind=kind,
            policies=tuple(need["policy"] for need in needs),
            severity=max((need["severity"] for need in needs), key=SEVERITIES.index, default=None),
            reason=reason and shorten(without_secrets(reason, finding), 2000),
            action=finding.verdict.action if first else None,
            situation=_situation(case, finding) if first else None,
            **common,
            **fields,
        ),
    ]


def without_secrets(text: str, finding: Finding) -> str:
    return scrub(text, [finding.args, finding.values], finding.secret)


def _situation(case: Case, finding: Finding) -> dict[str, Any]:
    info, thread = case.spec.info, case.thread
    situation = {
        "mode": thread.mode(finding.opinions[0].rules),
        "mode_is_default": thread.chosen is None,
        "plan": thread.plan,
        "unattended": thread.unattended,
        "caller": case.parent and case.agent,
        "invalid": finding.invalid,
        "effect": info.effect,
        "name_on_server": info.name_on_server,
        "read_only_hint": info.read_only_hint,
    }
    return {key: value for key, value in situation.items() if value}


def send(case: Case, found: Sequence[Event], *, recorded: bool = False) -> Steps[None]:
    """Hand events on without waiting for a database. `recorded` says that the call's own ledger has them already."""
    if not found:
        return
    own = case.ledger
    ledgers = {gate.ledger.database.name: gate.ledger for gate in reversed(case.gates) if gate.ledger}
    for ledger in ledgers.values():
        if not (recorded and ledger is own):
            ledger.audit.backlog.add(found)
    yield from tell(case, found)


def tell(case: Case, found: Sequence[Event]) -> Steps[None]:
    """Hand events to the `on_event` callbacks alone."""
    for callback in dict.fromkeys(gate.on_event for gate in case.gates if gate.on_event and found):
        yield from blocking(_call, callback, found)


def _call(callback: Callable[[Event], object], found: Sequence[Event]) -> None:
    for event in found:
        try:
            callback(event)
        except Exception:
            logger.exception("on_event raised on a %r event. The call goes on.", event.kind)
