"""Checking arguments against a tool's schema, be it a Pydantic model or JSON Schema."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NoReturn

from pydantic import BaseModel

from langgraph_approval.rules.arguments import ArgumentError, plain
from langgraph_approval.rules.text import quote, shorten

Validator = Callable[[dict[str, Any]], Any]
_SHOWN = 10


def validator(schema: Any, injected: Collection[str] = ()) -> Validator:
    """A function that returns the arguments as the tool will get them, or raises `ArgumentError`."""
    if schema is None:
        return plain
    return _json_validator(schema) if isinstance(schema, Mapping) else _model_validator(schema, injected)


def _model_validator(model: Any, injected: Collection[str]) -> Validator:
    if injected:
        # A subclass keeps the tool's own validators, which LangChain's `tool_call_schema` leaves out.
        fields = {"__annotations__": dict.fromkeys(injected, Any), "__module__": model.__module__}
        model = type(model)(model.__name__, (model,), fields | dict.fromkeys(injected))
    parse = model.model_validate if issubclass(model, BaseModel) else model.parse_obj

    def validate(args: dict[str, Any]) -> dict[str, Any]:
        try:
            # `plain` is inside because an iterable is validated only as it is read.
            return {key: plain(value) for key, value in parse(args) if key not in injected}
        except ArgumentError:
            raise
        except Exception as error:
            found: list[Any] = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": repr(error)}]
            _refuse((each["loc"], each["msg"]) for each in found)

    return validate


def _json_validator(schema: Mapping[str, Any]) -> Validator:
    import jsonschema_rs

    def no_fetch(uri: str) -> NoReturn:
        raise ValueError(f"{uri} is never fetched")

    try:
        compiled = jsonschema_rs.validator_for(dict(schema), retriever=no_fetch, mask="the value")
    except Exception as error:  # Its errors share no base class.
        cause = shorten(str(error).partition("\n")[0], 300)

        def unusable(args: dict[str, Any]) -> NoReturn:
            raise ArgumentError(f"The tool's schema cannot be checked ({cause}). Its author must fix it.")

        return unusable

    def validate(args: dict[str, Any]) -> dict[str, Any]:
        args = dict(plain(args))
        try:
            problems = [] if compiled.is_valid(args) else list(islice(compiled.iter_errors(args), _SHOWN))
        except ValueError as error:
            _refuse(iter([((), f"not JSON ({error})")]))
        if problems:
            _refuse((each.instance_path, each.message) for each in problems)
        return args

    return validate


def _refuse(problems: Iterator[tuple[Any, str]]) -> NoReturn:
    lines = [f"{quote('.'.join(map(str, at))) or 'arguments'}: {quote(what)}" for at, what in islice(problems, _SHOWN)]
    raise ArgumentError(f"The arguments do not fit the tool's schema. {'; '.join(lines)}.") from None


def defaults(schema: Mapping[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties", {}).items()
    return {key: each["default"] for key, each in properties if isinstance(each, dict) and "default" in each}


def runs_code(schema: Any) -> bool:
    """Whether validating may call Python functions, which may block."""
    if schema is None or isinstance(schema, Mapping):
        return False
    compiled = repr(getattr(schema, "__pydantic_core_schema__", "'function-"))
    return any(mark in compiled for mark in ("'function-", "'default_factory'", "'post_init'", "'custom_init': True"))
