"""Changing values in YAML or JSON text. Only the characters of the value change, so comments and layout stay."""

import json
import re
from typing import Any

from langgraph_approval.config import syntax
from langgraph_approval.config.errors import Place, Problem, RuleError
from langgraph_approval.config.syntax import Node

_GONE: Any = object()
_BARE = re.compile(r"(?!(?:null|true|false|yes|no|on|off)$)(?:[a-z_][\w.*-]*|\d+[smhd])", re.IGNORECASE | re.ASCII)
_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+(,) ?")
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_COLON = re.compile(r"\s*:(?: +&\S+)?")


class Draft:
    """A text that is being changed."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self._name = text, name
        self._root = syntax.parse(text, name)
        self._newline = self._line_end(0)[0] or "\n"

    def get(self, *place: str | int) -> Any:
        """The value as `syntax` reads it, or None."""
        data = self._root.data
        for step in place:
            data = _child(data, step)
        return data

    def put(self, place: Place, value: Any) -> None:
        """Set a value, making the sections above it. The position just past a list's end appends."""
        if self.get(*place) != _as_read(value):
            self._change(place, value)

    def remove(self, place: Place) -> None:
        parent = self.get(*place[:-1])
        if isinstance(parent, list) or (isinstance(parent, dict) and place[-1] in parent):
            self._change(place, _GONE)

    def _change(self, place: Place, value: Any) -> None:
        wanted = _as_read(_updated(self._root.data, place, value))
        line = self._root.line_of(place)
        self._edit(None, self._root, place, value, in_flow=False)
        self._root = syntax.parse(self.text, self._name)
        if self._root.data != wanted:
            message = "This cannot be changed alone, as happens when it shares a YAML anchor. Edit it by hand."
            raise RuleError(self._name, [Problem(line, message)])

    def _edit(self, key: Node | None, node: Node, place: Place, value: Any, *, in_flow: bool) -> None:
        if not place or not node.entries:
            self._replace(key, node, _updated(node.data, place, value), in_flow=in_flow)
        elif place[0] not in node.entries:
            if value is not _GONE or len(place) > 1:
                self._add(node, place[0], _updated(_child(node.data, place[0]), place[1:], value))
        elif value is _GONE and len(place) == 1:
            self._drop(key, node, *node.entries[place[0]])
        else:
            self._edit(*node.entries[place[0]], place[1:], value, in_flow=node.flow)

    def _replace(self, key: Node | None, node: Node, value: Any, *, in_flow: bool) -> None:
        if key is None or key is node or in_flow:
            self._splice(node.start, node.end, self._inline(value))
        elif _is_block(value):
            self._insert_below(node.end, _block(value, key.column + 2))
            self._splice(key.end, node.end, ":")
        elif node.start == node.end or (node.entries and not node.flow):
            self._splice(key.end, node.end, f": {self._inline(value)}")
        else:
            self._splice(node.start, node.end, self._inline(value))

    def _add(self, node: Node, step: str | int, value: Any) -> None:
        key, last = list((node.entries or {}).values())[-1]
        if node.flow:
            before = self.text[self._line_start(key.start) : key.start]
            label = "" if key is last else f"{self._inline(step)}: "
            self._splice(
                last.end,
                last.end,
                f",{self._newline + before if before.isspace() else ' '}{label}{self._inline(value)}",
            )
        elif key is last:
            dash = self._dash(key)
            self._insert_below(node.end, _block([value], dash - self._line_start(dash)))
        else:
            self._insert_below(node.end, _block({step: value}, key.column))

    def _drop(self, parent_key: Node | None, node: Node, key: Node, value: Node) -> None:
        siblings = [each for _, each in (node.entries or {}).values()]
        start, end = self._dash(key) if key is value and not node.flow else key.start, value.end
        if node.flow and (comma := _COMMA.match(self.text, end)):
            self._splice(comma.start(1), comma.end(), "")
        line_start, line_end = self._line_start(start), self._line_end(end)
        rest = self.text[end : line_end.start()].strip()
        if not self.text[line_start:start].strip() and (not rest or rest.startswith("#")):
            start, end = line_start, line_end.end()
        self._splice(start, end, "")
        if node.flow and value is siblings[-1] and siblings[1:]:
            if comma := _COMMA.match(self.text, siblings[-2].end):
                self._splice(comma.start(1), comma.end(), "")
        elif not node.flow and not siblings[1:] and parent_key and (colon := _COLON.match(self.text, parent_key.end)):
            self._splice(colon.end(), colon.end(), " []" if key is value else " {}")

    def _inline(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False) if self._root.flow else _flow(value)

    def _dash(self, item: Node) -> int:
        return self.text.rfind("-", 0, item.start)

    def _line_start(self, index: int) -> int:
        return max(self.text.rfind(end, 0, index) for end in "\r\n") + 1

    def _line_end(self, index: int) -> re.Match[str]:
        """One file may mix line ends."""
        return next(_LINE_END.finditer(self.text, index))

    def _insert_below(self, index: int, lines: list[str]) -> None:
        end = self._line_end(index).start()
        self._splice(end, end, "".join(self._newline + line for line in lines))

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]


def _child(data: Any, step: str | int) -> Any:
    if isinstance(data, list) and isinstance(step, int):
        return data[step] if step < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def _updated(data: Any, place: Place, value: Any) -> Any:
    if not place:
        return value
    step, inner = place[0], _updated(_child(data, place[0]), place[1:], value)
    if isinstance(step, int):
        return [each for each in (*(data or [])[:step], inner, *(data or [])[step + 1 :]) if each is not _GONE]
    return {key: each for key, each in {**(data or {}), step: inner}.items() if each is not _GONE}


def _as_read(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_read(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_read(each) for each in value]
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _is_block(value: Any) -> bool:
    return bool(value) and (isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)))


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    # YAML breaks lines at a few characters that JSON leaves as they are.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _block(value: Any, indent: int) -> list[str]:
    lines, pad = [], " " * indent
    if isinstance(value, list):
        for item in value:
            first, *rest = _block(item, indent + 2) if _is_block(item) else [_flow(item)]
            lines += [f"{pad}- {first.lstrip()}", *rest]
        return lines
    for key, item in value.items():
        if _is_block(item):
            lines += [f"{pad}{_flow(key)}:", *_block(item, indent + 2)]
        else:
            lines.append(f"{pad}{_flow(key)}: {_flow(item)}")
    return lines
