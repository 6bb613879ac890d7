"""Tool arguments as data: their limits, their plain form and when two sets are the same."""

import dataclasses
import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

MAX_SIZE = 32_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 64
_FAITHFUL = {"builtins", "datetime", "decimal", "fractions", "ipaddress", "pathlib", "pydantic", "uuid"}


class ArgumentError(ValueError):
    """The arguments cannot go to the tool. The text is meant for whoever wrote them."""


def check_limits(args: Mapping[str, Any]) -> None:
    """Refuse oversized arguments before anything recursive or slow sees them."""
    size = count = 0
    level: list[Any] = [args]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str | bytes):
                size += len(value)
            elif isinstance(value, dict | list | tuple):
                count += len(value)
                if count > MAX_VALUES:
                    raise ArgumentError(f"The arguments hold over {MAX_VALUES:,} values. Send them in smaller parts.")
                below += value
                if isinstance(value, dict):
                    below += value.values()
        if size > MAX_SIZE:
            raise ArgumentError(f"The arguments hold over {MAX_SIZE:,} characters. Send them in smaller parts.")
        if not below:
            return
        level = below
    raise ArgumentError(f"The arguments are nested over {MAX_DEPTH} levels deep. Flatten them.")


def plain(value: Any) -> Any:
    """Validated values with models, enums and secrets opened up.

    Pydantic's own dump will not do: it masks secrets and drops excluded fields, so different values would look equal.
    """
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, str):
        return str.__str__(value)  # A subclass, such as a message's `text`, becomes a plain string.
    if isinstance(value, int | None):
        return value
    if isinstance(value, float) and value != value:
        # Every comparison with NaN is false, so it would slip past any `deny_if`.
        raise ArgumentError("An argument is NaN. Give a number.")
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | Iterator):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=digest)
    if hasattr(value, "get_secret_value"):
        return plain(value.get_secret_value())
    if isinstance(value, BaseModel) or hasattr(value, "__fields_set__"):  # the second is Pydantic 1
        return plain(dict(value))
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def comparable(value: Any) -> bool:
    """Whether equal digests mean equal values. They do not for a class whose `repr` may leave things out."""
    if isinstance(value, dict | list):
        return all(map(comparable, [*value, *value.values()] if isinstance(value, dict) else value))
    return type(value).__module__.partition(".")[0] in _FAITHFUL


def digest(value: Any) -> str:
    """Equal for equal values: key order is ignored and 1 is 1.0, but 1, "1" and true differ."""
    hasher = hashlib.sha256()
    _feed(value, hasher.update)
    return hasher.hexdigest()[:32]


def _feed(value: Any, add: Callable[[bytes], None]) -> None:
    if isinstance(value, str):
        add(b"s%d:" % len(value))
        add(value.encode(errors="surrogatepass"))
    elif isinstance(value, dict):
        add(b"d%d:" % len(value))
        for key in sorted(value, key=repr):
            _feed(key, add)
            _feed(value[key], add)
    elif isinstance(value, list | tuple):
        add(b"l%d:" % len(value))
        for item in value:
            _feed(item, add)
    elif type(value) is int or (type(value) is float and value.is_integer()):
        add(b"n%x;" % int(value))
    else:
        add(b"o")
        _feed(f"{type(value).__name__}:{value!r}", add)
