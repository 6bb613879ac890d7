"""The Python half of the approval card, which `assets/card.js` draws in the notebook and the console."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langgraph_approval.gate.host import Request
from langgraph_approval.ledger.errors import DecisionError
from langgraph_approval.ledger.request import Approver, PolicyRequest
from langgraph_approval.rules.text import summary, visible
from langgraph_approval.ui import values

ASSETS = Path(__file__).with_name("assets")


def card_data(request: Request | PolicyRequest, viewer: Approver | None = None) -> dict[str, Any]:
    """What the card shows, as plain JSON. Given a `viewer`, a policy request offers only what that person may do."""
    pairs = values.text_pairs(request.args)
    in_diff = {key for path, _, *keys in pairs if not path for key in keys}
    diffs = [(f"{path}{old} → {new}", values.diff(holder[old], holder[new])) for path, holder, old, new in pairs]
    own = _policy_part(request, viewer) if isinstance(request, PolicyRequest) else _chat_part(request)
    names = {"tool": request.tool, "server": request.server, "agent": request.agent, "reason": request.reason}
    return {
        "id": request.id,
        **{key: text and visible(text) for key, text in names.items()},
        "severity": request.severity,
        "notice": _prose(request.notice),
        "args": [_argument(request, name) | {"in_diff": name in in_diff} for name in _names(request)],
        "diffs": [
            {"name": visible(name), "blocks": blocks, "warning": _warning(*(block["text"] for block in blocks))}
            for name, blocks in diffs
        ],
        **own,
    }


def edited_args(request: Request | PolicyRequest, edits: Mapping[str, str | None]) -> dict[str, Any]:
    """The arguments after a card's `edits`. The others stay exactly as they were.

    Raises `ValueError` with a message for the card. The tool's schema is checked by whoever takes the decision.
    """
    args, names = dict(request.args), {_key(name): name for name in _names(request)}
    if not edits:
        raise ValueError("Nothing was changed. Change an argument, or cancel and approve.")
    for key, text in edits.items():
        if key not in names or not (field := _argument(request, names[key]))["editable"]:
            raise ValueError(f"{visible(key)} is not an argument that can be edited here.")
        if text is None:
            args.pop(names[key], None)
            continue
        try:
            args[names[key]] = values.parse_json(text) if field["json"] else text
        except ValueError as error:
            raise ValueError(f'{key} is not valid JSON: {error}. Write it like 12.5, true, "text" or [1, 2].') from None
    return args


def approvals(request: PolicyRequest) -> list[dict[str, Any]]:
    """How far each of a request's policies has got."""
    return [
        {
            "policy": visible(need.policy),
            "role": need.role,
            "needed": need.approvals,
            "by": [visible(name) for name in need.approved_by],
            "met": need.met,
        }
        for need in request.needs
    ]


def _chat_part(request: Request) -> dict[str, Any]:
    waiting = _prose(request.message) or "It is waiting for the approvers."
    return {
        "description": None if request.waiting else _description(request, request.message),
        "requester": None,
        "due_at": request.expires_at and request.expires_at.isoformat(),
        "approvals": [],
        "status": waiting if request.waiting else None,
        "decisions": list(request.decisions),
        "remember": list(request.remember),
    }


def _policy_part(request: PolicyRequest, viewer: Approver | None) -> dict[str, Any]:
    decisions, status = [], None
    for decision in request.decisions if request.status == "open" else ():
        try:
            if viewer:
                request.needs_for(viewer, decision)
            decisions.append(decision)
        except DecisionError as error:
            status = status or str(error)
    if request.status != "open":
        by = f" by {request.decided_by}" if request.decided_by else ""
        status = f"{request.status.capitalize()}{by}. {request.message or ''}".strip()
    return {
        "description": _description(request, request.description),
        "requester": request.requester and visible(request.requester),
        "due_at": request.due_at and request.due_at.isoformat(),
        "approvals": approvals(request),
        "status": _prose(status),
        "decisions": decisions,
        "remember": [],
    }


def _description(request: Request | PolicyRequest, text: str | None) -> str | None:
    """The operator's own words. The default ones only repeat what the card shows."""
    question = f"Run {visible(request.tool)}?"
    return None if text in (question, f"{question} {summary(request.args)}") else _prose(text)


def _prose(text: str | None) -> str | None:
    return text and visible(text, keep="\n")


def _key(name: str) -> str:
    return json.dumps(name)[1:-1]


def _properties(request: Request | PolicyRequest) -> Mapping[str, Any]:
    found = (request.args_schema or {}).get("properties")
    return found if isinstance(found, Mapping) else {}


def _names(request: Request | PolicyRequest) -> list[str]:
    """The arguments that were given, then those that an edit may add."""
    return list(dict.fromkeys([*request.args, *_properties(request)]))


def _argument(request: Request | PolicyRequest, name: str) -> dict[str, Any]:
    field = {
        "key": _key(name),
        "name": values.marked(name, keep=""),
        "required": name in ((request.args_schema or {}).get("required") or ()),
        "editable": not (isinstance(request, PolicyRequest) and name in request.secret),
    }
    if name not in request.args:
        schema = _properties(request)[name]
        return field | {"value": None, "json": not (isinstance(schema, Mapping) and schema.get("type") == "string")}
    value = request.args[name]
    is_text = isinstance(value, str)
    shown = values.marked(value) if is_text else values.marked_json(value)
    field |= {"value": shown, "kind": values.kind(value), "json": not is_text, "warning": _warning(shown)}
    if is_text and len(shown) > 1:
        # A text box would hide these characters again, and turn \r\n into \n.
        field |= {"json": True, "source": "".join(values.marked_json(value))}
    return field


def _warning(*texts: values.Marked) -> str | None:
    return "Holds invisible characters, shown as escapes" if any(len(text) > 1 for text in texts) else None
