"""Making a request and showing it."""

import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt

from langgraph_approval.gate import wire
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.finding import Finding
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps, until
from langgraph_approval.ledger.request import Need, PolicyRequest
from langgraph_approval.rules.profile import allowed_decisions
from langgraph_approval.rules.secrets import mask
from langgraph_approval.rules.text import visible
from langgraph_approval.rules.words import DECISIONS, DecisionType, Remember


def new_request(case: Case, finding: Finding, earlier: Record | None, **fields: Any) -> Record:
    """Pin everything that a person is told, so that a restart shows and honours the same."""
    now, policies = datetime.now(UTC), finding.policies
    described = (opinion.profile.description for opinion in finding.opinions)
    if policies:
        description = policies[0].confirmation_for(case.name, mask(finding.args, finding.secret))
    else:
        description = next(filter(None, described), f"Run {visible(case.name)}?")
    needs = [Need.of(policy, case.name, now, attended=not case.thread.unattended) for policy in policies]
    return case.new_record(
        stage="asked",
        round=earlier.round + 1 if earlier else 0,
        ran=bool(earlier and earlier.ran),
        answers=earlier.answers if earlier else (),
        shown=case.shown,
        args=None if finding.args is case.call["args"] else finding.args,
        asked_at=time.time(),
        requester=(earlier and earlier.requester) or case.thread.user,
        reason=finding.verdict.reason,
        description=description,
        decisions=list(finding.decisions),
        needs=[need.model_dump(mode="json") for need in needs],
        **fields,
    )


def decisions(case: Case, record: Record, finding: Finding) -> tuple[DecisionType, ...]:
    """What was offered and is still allowed."""
    return allowed_decisions([record.decisions, finding.decisions, ("approve",) if case.watched else DECISIONS])


def remember(case: Case, record: Record, finding: Finding) -> list[Remember]:
    """How an approval may be remembered."""
    storable = case.thread.has_keys and next(case.lineage()).messages_key is not None
    if storable and not record.needs and all(opinion.profile.remember for opinion in finding.opinions):
        return ["same_arguments", "tool"]
    return []


def pause(
    case: Case, record: Record, finding: Finding, notice: str | None = None, request: PolicyRequest | None = None
) -> GraphInterrupt:
    """The interrupt that shows the request. `request` is its counterpart in the ledger, if policies apply."""
    waiting = request is not None and not request.inline
    message: str | None = record.description
    if request and waiting:
        texts = dict.fromkeys(need.waiting_message for need in request.unmet)
        message = None if case.thread.asynchronous else " ".join(texts)
    value: wire.Prompt = {
        "type": "approval_pending" if waiting else "tool_approval",
        "version": wire.VERSION,
        "request_id": case.request_id(record),
        "tool_call_id": case.call["id"],
        "name": case.name,
        "args": finding.args,
        "description": message or "",
        "message": message,
        "position": case.position,
        "path": [each.position for each in case.lineage()],
        "reason": record.reason,
        "server": case.spec.info.server,
        "agent": case.agent,
        "policy": request.policy if request else None,
        "severity": request.severity if request else None,
        "expires_at": request.due_at.isoformat() if request and request.due_at else None,
        "notice": " ".join(filter(None, (record.notice, notice))) or None,
        "remember": remember(case, record, finding),
    }
    if not waiting:
        # Clients that know only LangChain's keys show the description, so the notice goes there too.
        description = "\n\n".join(filter(None, (value["notice"], record.description)))
        action = {"name": case.name, "args": finding.args, "description": description}
        review: dict[str, Any] = {"action_name": case.name, "allowed_decisions": list(decisions(case, record, finding))}
        value["description"] = description
        value["action_requests"] = [action | {"arguments": finding.args} if case.one_at_a_time else action]
        value["review_configs"] = [review | {"args_schema": case.spec.schema} if case.spec.schema else review]
    return case.pausable.pause(case.interrupt_name(record), value)


def take_down(case: Case) -> Steps[None]:
    """Once a request is decided. An id-less client that still showed it would send the next call's approval from it."""
    for level in case.lineage() if case.one_at_a_time else ():
        if level.task and level.task.shown():
            yield level.task.erase_shown()


def has_the_floor(case: Case) -> Steps[bool]:
    """Whether the call may show an interrupt. For id-less clients it may only once all before it have finished."""
    for level in case.lineage() if case.one_at_a_time else ():
        checks = [level.task.earlier_tasks] if level.task else []
        if level.turn and level.seat:
            checks.append(partial(level.turn.earlier_calls, level.seat))
        for check in checks:
            yield from until(lambda check=check: check() != "busy")  # type: ignore[misc]
            if check() == "stopped":
                return False
    return True
