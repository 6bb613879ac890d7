"""Untrusted text made safe for a person to read."""

import json
import re
from collections.abc import Mapping
from typing import Any

_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
# Python counts these as printable, yet they draw nothing: fillers, variation selectors and the blank Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def visible(text: str, *, keep: str = "") -> str:
    """Show control characters and invisible Unicode as escapes, except those in `keep`."""

    def show(match: re.Match[str]) -> str:
        char = match[0]
        if char in keep or (char.isprintable() and not _BLANK.match(char)):
            return char
        return char.encode("unicode_escape").decode()

    return _NOT_PLAIN_ASCII.sub(show, text)


def as_json(value: Any) -> str:
    """One value on one line, with nothing invisible in it."""
    return visible(json.dumps(value, ensure_ascii=False, default=str))


def json_object(text: str) -> dict[str, Any]:
    """Arguments that a person typed."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError('That is not a JSON object. Write the arguments as in {"path": "b.txt"}, with double quotes.')
    return value


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(text: str, limit: int = 300) -> str:
    """An error's text, whole or not at all: a secret that is cut in two could no longer be found and masked."""
    return text if len(text) <= limit else "(too long to show)"


def summary(args: Mapping[str, Any], limit: int = 200) -> str:
    """The arguments on one short line."""
    parts = []
    for key, value in args.items():
        parts.append(f"{visible(key[:40])}={shorten(as_json(value[:60] if isinstance(value, str) else value), 60)}")
        if sum(map(len, parts)) > limit:
            break
    return shorten(", ".join(parts), limit)


def details(args: Mapping[str, Any]) -> str:
    """The arguments in full, one a line."""
    return "\n".join(f"{visible(key)}: {as_json(value)}" for key, value in args.items())
