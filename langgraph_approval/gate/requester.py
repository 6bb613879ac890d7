"""Carrying the requester across a resume by the inbox: who they are, and the context that their run had."""

import dataclasses
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from langgraph_approval.gate import wire
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.journal import Record
from langgraph_approval.gate.steps import Steps, blocking
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.wake import Wake

_CREDENTIAL = re.compile(
    r"token|secret|passw|credential|cookie|authorization|bearer|jwt|dsn|keys?$|(^|[-_])(auth|pwd|pat)($|[-_])", re.I
)
_HOLDS_CREDENTIAL = re.compile(r"^(bearer|basic) \S+$|://[^/\s]*:[^/\s]*@|password=", re.I)
_OF_THE_RUN = re.compile(r"__|checkpoint_|langgraph_|x-|(thread|run|assistant|graph)_id$")
_WOKEN_AS = "requester"
_LEFT_OUT = object()


def wake_for(case: Case, record: Record) -> Wake:
    root = next(case.lineage()).pausable
    server = root.runtime.server_info
    configurable = {key: value for key, value in root.conf.items() if not _OF_THE_RUN.match(key)}
    context = _storable(root.runtime.context)
    return Wake(
        requester=record.requester,
        checkpoint_id=case.pausable.root_checkpoint_id,
        assistant_id=server.assistant_id if server else None,
        configurable=_storable(configurable),
        context=None if context is _LEFT_OUT else context,
        one_at_a_time=case.one_at_a_time,
        is_async=root.is_async,
    )


def _storable(value: Any) -> Any:
    """As JSON, without credentials and without live objects such as connections."""
    if hasattr(value, "get_secret_value") or (isinstance(value, str) and _HOLDS_CREDENTIAL.search(value)):
        return _LEFT_OUT
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        kept = {str(key): _storable(item) for key, item in value.items() if not _is_credential(key, item)}
        return {key: item for key, item in kept.items() if item is not _LEFT_OUT}
    if isinstance(value, list | tuple) and len(value) == 2 and _is_credential(*value):  # A header.
        return _LEFT_OUT
    if isinstance(value, list | tuple | set | frozenset):
        return [item for item in map(_storable, value) if item is not _LEFT_OUT]
    try:
        # An iterator would be used up by the attempt.
        return _LEFT_OUT if hasattr(value, "__next__") else to_jsonable_python(value)
    except (PydanticSerializationError, ValueError):
        return _LEFT_OUT


def _is_credential(name: object, value: object) -> bool:
    """By its name. A number, such as `max_tokens`, is none."""
    return isinstance(name, str) and bool(_CREDENTIAL.search(name)) and not isinstance(value, int | float | None)


def adopt(case: Case) -> Steps[None]:
    """In a server run that the inbox started, the user is the requester, whoever's credentials it came with."""
    task, ledger = case.task, case.ledger
    if task is None or ledger is None or not task.answers or task.runtime.server_info is None:
        return
    memo, run_id = task.run_memo, str(task.conf.get("run_id"))
    for request_id, answer in () if _WOKEN_AS in memo else task.answers.items():
        if wire.is_wake(answer):
            with suppress(LedgerError):
                key = str(answer.get("key"))
                if wake := (yield from blocking(ledger.wakes.redeem, request_id, task.thread_id, key, run_id)):
                    memo[_WOKEN_AS] = wake.requester
    case.thread.user = memo.get(_WOKEN_AS, case.thread.user)
