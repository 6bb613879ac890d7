"""Keeping arguments that are marked secret out of the ledger, events and notifications."""

from collections.abc import Collection, Iterator
from typing import Any

from langgraph_approval.rules.arguments import ArgumentError

MASK = "[secret]"


def mask(value: Any, names: Collection[str]) -> Any:
    """A copy in which the value under any of these keys is hidden, at any depth."""
    if isinstance(value, dict):
        return {key: MASK if key in names else mask(item, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mask(item, names) for item in value]
    return value


def unmask(edited: Any, original: Any, names: Collection[str]) -> Any:
    """Put the original secrets back into arguments that someone edited without seeing them."""
    if isinstance(edited, dict) and isinstance(original, dict):
        kept = {key: item for key, item in original.items() if key in names}
        return {key: unmask(item, original.get(key), names) for key, item in edited.items() if key not in names} | kept
    if not (isinstance(edited, list) and isinstance(original, list)) or not any(
        _secrets(original, names, hidden=False)
    ):
        return edited
    shown = mask(original, names)
    # An item that was moved keeps its own secret. One that was changed keeps the secret of its place.
    moved = any(item in shown and shown[i : i + 1] != [item] for i, item in enumerate(mask(edited, names)))
    if len(edited) == len(original) and not moved:
        return [unmask(item, old, names) for item, old in zip(edited, original, strict=True)]
    if any(shown.count(item) != 1 for item in mask(edited, names)):
        raise ArgumentError("It is unclear which item each secret belongs to. Change items or remove them, not both.")
    return [original[shown.index(item)] for item in mask(edited, names)]


def without_secret_fields(schema: Any, names: Collection[str]) -> Any:
    """A JSON Schema that takes anything, or nothing, in place of the secret arguments."""
    if isinstance(schema, list):
        return [without_secret_fields(item, names) for item in schema]
    if not isinstance(schema, dict):
        return schema
    loose = {key: without_secret_fields(item, names) for key, item in schema.items()}
    if isinstance(loose.get("properties"), dict):
        loose["properties"] |= {name: {} for name in names if name in loose["properties"]}
    if isinstance(loose.get("required"), list):
        loose["required"] = [name for name in loose["required"] if name not in names]
    return loose


def scrub(text: str, args: Any, names: Collection[str]) -> str:
    """Hide the secret arguments that a text quotes, as an error message may."""
    for secret in sorted(_secrets(args, names, hidden=False), key=len, reverse=True) if names else ():
        text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def _secrets(value: Any, names: Collection[str], *, hidden: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, names, hidden=hidden or key in names)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, names, hidden=hidden)
    elif hidden and value not in (None, ""):
        yield str(value)
