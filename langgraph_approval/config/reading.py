"""From the text of a rule file to its document, or to every mistake in it with its line."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from langgraph_approval.config import syntax
from langgraph_approval.config.document import Agent, Disabled, Document
from langgraph_approval.config.errors import Place, Problem, RuleError
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Rule, Server
from langgraph_approval.rules.text import shorten
from langgraph_approval.rules.words import Settings, suggest

MAX_BYTES = 2_000_000
TOO_LARGE = Problem(None, f"It is larger than {MAX_BYTES:,} bytes. Use patterns, or split it by agent.")
STATE_KEYS = ("default", "state")
_SHOWN = 20
_INSIDE: dict[type[Settings], dict[str, type[Settings] | None]] = {
    Document: {"tools": Rule, "servers": Server, "policies": Policy, "agents": Agent, "modes": None, "channels": None},
    Agent: {"tools": Rule, "servers": Server, "policies": None, "modes": None},
    Server: {"tools": Rule},
}
"""The sections of each model, which may be left empty, and the model of their entries."""
_SHAPES = {
    "dict_type": "This takes `name: value` lines, with a space after each colon.",
    "model_type": "This takes `option: value` lines, with a space after each colon.",
    "tuple_type": "This takes a list: start each entry with `- `.",
    "string_type": "This takes one name or text.",
    "missing": "It is missing.",
}


def read_document(text: str, name: str) -> Document:
    """Raises `RuleError`, which calls the text by this name."""
    if len(text) > MAX_BYTES:
        raise RuleError(name, [TOO_LARGE])
    root = syntax.parse(text, name)
    mistakes: list[tuple[Place, str]] = []
    data = _tidy(root.data, Document, (), mistakes)
    try:
        document = Document.model_validate(data)
    except ValidationError as error:
        mistakes += _explain(error)
    if not mistakes:
        return document
    problems = sorted(Problem(root.line_of(place), _label(place) + shorten(what, 500)) for place, what in mistakes)
    raise RuleError(name, problems[:_SHOWN])


def _tidy(data: Any, model: type[Settings], place: Place, mistakes: list[tuple[Place, str]]) -> Any:
    """Take out what only files have, and unknown keys, which the models would report without their line."""
    if model is Agent and not data:
        return {}
    if not isinstance(data, dict):
        return data
    kept, sections = {}, _INSIDE.get(model, {})
    for key, value in data.items():
        at = (*place, key)
        if at == ("$schema",) or (key in sections and not value):
            continue
        if key in ("tools", "secret", "name", "role"):
            mistakes += _odd_names(value, at)
        if key not in model.model_fields:
            # In braces, YAML cuts a bare condition at its comma and takes the rest for a key.
            remedy = "Put the condition before it in quotes." if ")" in key or "]" in key else None
            if len(mistakes) < _SHOWN:
                mistakes.append((at, f"Unknown key {key!r}. {remedy or suggest(key, model.model_fields)}"))
        elif value == "":
            mistakes.append((at, "It has no value. Give it one, or remove it."))
        elif (inner := sections.get(key)) and isinstance(value, dict) and inner is not Policy:
            mistakes += _stray_options(value, at)
            kept[key] = {name: _tidy(each, inner, (*at, name), mistakes) for name, each in value.items()}
        elif inner is Policy and isinstance(value, list):
            kept[key] = [_tidy(each, inner, (*at, number), mistakes) for number, each in enumerate(value)]  # type: ignore[assignment]
        else:
            kept[key] = value
    if model is Rule and str(kept.get("state")).strip().lower() == "disabled":
        # A file keeps the conditions of a tool that is switched off, for when it is switched on again.
        try:
            dormant = Rule.model_validate({key: kept.pop(key) for key in ("allow_if", "ask_if") if key in kept})
            return Disabled.model_validate(kept | {"dormant_ask_if": dormant.ask_if})
        except ValidationError as error:
            mistakes += [((*place, *at), what) for at, what in _explain(error)]
            return "disabled"
    return kept


def _stray_options(entries: dict[str, Any], place: Place) -> Iterator[tuple[Place, str]]:
    """`default: disabled` at the wrong indentation would be a rule for a tool or a server of that name."""
    noun, option = ("server", "default") if place[-1] == "servers" else ("tool", "state")
    for name in STATE_KEYS if place[-1] != "agents" else ():
        if isinstance(entries.get(name), str):
            remedy = f"Check its indentation. If that is meant, write `{name}: {{{option}: ...}}`."
            yield (*place, name), f"Here this is a {noun} named {name!r}. {remedy}"


def _odd_names(names: Any, place: Place) -> Iterator[tuple[Place, str]]:
    """Names that would match nothing, and so restrict nothing."""
    joined = r"[,|]|^[^:]* [^:]*$" if isinstance(names, str) else r"[,|]"
    for name in [names] if isinstance(names, str) else names or ():
        if not isinstance(name, str):
            continue
        at = (*place, name) if isinstance(names, dict) else place
        # Some scripts and emoji are spelt with joiners.
        if not re.sub("(?<=[^ -~])[\u200c\u200d]", "", name).isprintable() or name != name.strip():
            yield at, f"{name!r} has a stray or invisible character. Type it again."
        elif place[-1] in ("tools", "secret") and re.search(joined, name):
            yield at, f"{name!r} is read as one name. Give each its own entry."


def _explain(error: ValidationError) -> Iterator[tuple[Place, str]]:
    found = error.errors(include_url=False)
    for each in found[:_SHOWN]:
        cause = each.get("ctx", {}).get("error")
        place = getattr(cause, "place", each["loc"])
        if each["type"] == "too_short" and each["input"]:
            continue  # Only because its entries were refused.
        if place[:1] == ("agents",) and place[2:3] == ("policies",) and isinstance(each["input"], dict) and not cause:
            yield place, "An agent lists its policies by name. Define them in the top-level `policies`."
        else:
            yield place, str(cause) if cause else _SHAPES.get(each["type"], f"{each['msg']}.")


def _label(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place if step != "[key]")
    return f"{shorten(path[1:], 200)}: " if path else ""
