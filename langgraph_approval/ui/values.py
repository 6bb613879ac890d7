"""Argument values as exact text: for reading, for comparing old with new, and for editing."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NoReturn

from langgraph_approval.rules.text import visible

Marked = list[str]
"""Pieces that are by turns ordinary text and the escapes of invisible characters."""

_KINDS = {str: "text", bool: "boolean", int: "integer", float: "number", list: "list", dict: "object"}
_OLD = re.compile(r"^old(?![a-z])|(?<=_)old$")
_MAX_DIFFS = 50
# Matching lines takes quadratic time or worse. Past this, the changed middle is one removal and one addition.
_MAX_MATCHED_LINES = 400


def kind(value: Any) -> str:
    return "empty text" if value == "" else "null" if value is None else _KINDS.get(type(value), type(value).__name__)


def marked(text: str, keep: str = "\n\t") -> Marked:
    """The escapes are JSON's, so that marked JSON, joined up, still parses to the same value."""
    hidden = "".join(char for char in set(text) if visible(char, keep=keep) != char)
    pieces = re.split(f"([{re.escape(hidden)}]+)", text) if hidden else [text]
    pieces[1::2] = [json.dumps(piece)[1:-1] for piece in pieces[1::2]]
    return pieces


def marked_json(value: Any) -> Marked:
    flat = json.dumps(value, ensure_ascii=False, default=str)
    return marked(flat if len(flat) <= 60 else json.dumps(value, ensure_ascii=False, default=str, indent=2))


def parse_json(text: str) -> Any:
    """Raises `ValueError` for anything that would not arrive as it was typed."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a number that JSON can hold")

    def finite(word: str) -> float:
        return number if math.isfinite(number := float(word)) else refuse(word)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("an object has the same key twice")
        return found

    try:
        return json.loads(text, parse_constant=refuse, parse_float=finite, object_pairs_hook=unique)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def text_pairs(args: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any], str, str]]:
    """Where texts are named like `old_string` and `new_string`: the path, the object and the two keys.

    It also looks in lists of objects, which is how tools take several edits.
    """
    holders = [("", args)] + [
        (f"{name}[{index}] ", item)
        for name, items in args.items()
        if isinstance(items, list) and len(items) <= _MAX_DIFFS
        for index, item in enumerate(items)
        if isinstance(item, dict)
    ]
    return [
        (path, holder, old, new)
        for path, holder in holders
        for old, text in holder.items()
        if isinstance(text, str) and (new := _OLD.sub("new", str(old))) != old and isinstance(holder.get(new), str)
    ][:_MAX_DIFFS]


def diff(old: str, new: str) -> list[dict[str, Any]]:
    """Every line of both texts, in blocks that are `same`, `removed` or `added`."""
    blocks = _blocks(old.split("\n") if old else [], new.split("\n") if new else [])
    return [{"change": change, "text": marked("\n".join(lines))} for change, lines in blocks if lines]


def _blocks(old: list[str], new: list[str]) -> Iterator[tuple[str, list[str]]]:
    def shared(first: list[str], second: list[str]) -> int:
        pairs = enumerate(zip(first, second, strict=False))
        return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))

    start = shared(old, new)
    end = shared(old[start:][::-1], new[start:][::-1])
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    yield "same", old[:start]
    if max(len(before), len(after)) > _MAX_MATCHED_LINES:
        yield from (("removed", before), ("added", after))
    else:
        for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
            yield from [("same", before[i:j])] if tag == "equal" else [("removed", before[i:j]), ("added", after[k:m])]
    yield "same", old[len(old) - end :]
