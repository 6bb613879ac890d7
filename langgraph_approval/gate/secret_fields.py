"""Which argument names hold secrets, in every spelling that a tool's schema gives them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, AliasPath
from typing_extensions import is_typeddict


class Argument(NamedTuple):
    """A field at any depth. The model sends it under an alias, and the tool gets it under its name."""

    names: frozenset[str]
    typed_secret: bool


def arguments(schema: Any) -> list[Argument]:
    """The fields of a Pydantic model, or of a JSON Schema."""
    return list(_of_json(schema) if isinstance(schema, Mapping) else _of_type(schema, set()))


def _of_json(schema: Any) -> Iterator[Argument]:
    if isinstance(schema, Mapping):
        properties = schema.get("properties")
        for name, each in properties.items() if isinstance(properties, Mapping) else ():
            yield Argument(frozenset([name]), isinstance(each, Mapping) and each.get("format") == "password")
    for inner in schema.values() if isinstance(schema, Mapping) else schema if isinstance(schema, list) else ():
        yield from _of_json(inner)


def _of_type(annotation: Any, seen: set[type]) -> Iterator[Argument]:
    for inner in get_args(annotation):
        yield from _of_type(inner, seen)
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and kind not in seen:
        seen.add(kind)
        for name, (hint, *aliases) in _fields(kind).items():
            yield Argument(frozenset([name]).union(*map(_spellings, aliases)), _is_secret(hint))
            yield from _of_type(hint, seen)


def _fields(kind: type) -> dict[str, tuple[Any, ...]]:
    if fields := getattr(kind, "__pydantic_fields__", None):
        return {name: (each.annotation, each.alias, each.validation_alias) for name, each in fields.items()}
    if hasattr(kind, "__config__") and hasattr(kind, "__fields__"):  # Pydantic 1
        return {name: (each.annotation, each.alias) for name, each in kind.__fields__.items()}
    if dataclasses.is_dataclass(kind) or is_typeddict(kind):
        try:
            return {name: (hint,) for name, hint in get_type_hints(kind).items()}
        except NameError:  # Such as an injected argument's class, whose hints are only for type checkers.
            return {}
    return {}


def _spellings(alias: Any) -> list[str]:
    if isinstance(alias, AliasChoices):
        return [name for choice in alias.choices for name in _spellings(choice)]
    if isinstance(alias, AliasPath):
        return [part for part in alias.path if isinstance(part, str)][-1:]
    return [alias] if alias else []


def _is_secret(hint: Any) -> bool:
    return hasattr(get_origin(hint) or hint, "get_secret_value") or any(map(_is_secret, get_args(hint)))
