"""How data and refusals become responses."""

import json
from datetime import datetime
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from langgraph_approval.ledger.errors import DecisionError, LedgerError, NotPermitted, RequestClosed, UnknownRequest

NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."

_STATUS: dict[type[Exception], int] = {
    UnknownRequest: 404,
    NotPermitted: 403,
    RequestClosed: 409,
    DecisionError: 422,
    RequestValidationError: 422,
    LedgerError: 503,
}


class Json(JSONResponse):
    """Escapes everything, because a model can write half a surrogate pair, which UTF-8 cannot carry."""

    def render(self, content: Any) -> bytes:
        dumps = partial(json.dumps, default=datetime.isoformat, separators=(",", ":"))
        try:
            return dumps(content, allow_nan=False).encode()
        except ValueError:  # JSON has no infinity, so it goes as text.
            return dumps(json.loads(dumps(content), parse_constant=str)).encode()


def explain(error: Exception) -> str:
    """A refusal as text for a person."""
    if isinstance(error, LedgerError):  # Its own text names the database.
        return "The ledger cannot be reached, so nothing was recorded. Try again when it is back."
    if not isinstance(error, ValidationError | RequestValidationError):
        return str(error)
    if any(each["loc"] == ("body",) or each["type"] == "json_invalid" for each in error.errors()):
        return NOT_JSON
    problems = (
        (".".join(str(part) for part in each["loc"] if part not in ("body", "query")), each["msg"])
        for each in error.errors()[:5]
    )
    return "\n".join(f"{place}: {text.removeprefix('Value error, ')}".removeprefix(": ") for place, text in problems)


def answer_refusals(api: FastAPI) -> None:
    """Every refusal is `{"detail": text}`."""

    async def refuse(_: Request, error: Exception) -> Json:
        return Json({"detail": explain(error)}, next(code for kind, code in _STATUS.items() if isinstance(error, kind)))

    for kind in _STATUS:
        api.add_exception_handler(kind, refuse)
