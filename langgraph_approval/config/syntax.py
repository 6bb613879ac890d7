"""YAML or JSON text as a tree that knows where each value stands.

Every scalar but null stays text, and the models decide what it means: a tool `on` or a role `007` survives.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from langgraph_approval.config.errors import Place, Problem, RuleError
from langgraph_approval.extras import needs_extra

with needs_extra("rules"):
    import yaml

MAX_VALUES = 200_000
MAX_CHARACTERS = 8_000_000
MAX_DEPTH = 20
_PAIR = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w")
_QUOTE = "Put the whole value in quotes."
_HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "```": "Remove the Markdown fence.",
    "“": "This line has curly quotes. Use straight ones.",
    "*": "A name that starts with * needs quotes.",
    "!": "A condition that starts with ! needs quotes.",
}


@dataclass(slots=True)
class Node:
    start: int
    end: int
    line: int
    column: int
    data: Any = None
    """Plain dicts, lists and strings, with aliases and merge keys resolved."""
    entries: "dict[str | int, tuple[Node, Node]] | None" = None
    """The key and the value of each entry written here. A list item is its own key. None for a scalar or an alias."""
    flow: bool = False
    """Whether it is written in brackets."""

    def line_of(self, place: Place) -> int:
        """The line of the deepest key that exists on the way to this place."""
        node, line = self, self.line
        for step in place:
            if not node.entries or step not in node.entries:
                break
            key, node = node.entries[step]
            line = key.line
        return line


def parse(text: str, name: str) -> Node:
    """Raises `RuleError`."""
    # libyaml refuses the pairs in which JSON escapes an emoji, so those strings are left to `json`.
    readable = _PAIR.sub("_" * 12, text) if text.lstrip().startswith("{") else text
    try:
        return _Builder(name, text, yaml.parse(readable, yaml.CBaseLoader)).root()
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        lines = text.splitlines()
        near = "".join(lines[number] for number in marks if number < len(lines))
        hint = next((hint for sign, hint in _HINTS.items() if sign in near), "Check its indentation and its quotes.")
        if "\xa0" in text:  # The parser often stumbles only some lines later.
            number = text.count("\n", 0, text.index("\xa0")) + 1
            hint = f"Line {number} has a no-break space. Type it again with plain spaces."
        context = f", {error.context} that starts on line {marks[-1] + 1}" if error.context else ""
        problem = Problem(marks[0] + 1, f"This is not valid YAML: {error.problem}{context}. {hint}")
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        problem = Problem(line, f"There is a control character here (code {error.character}). Remove it.")
    raise RuleError(name, [problem])


@dataclass
class _Builder:
    """Works on the parser's events, so that it can stop at a limit before anything large is built."""

    name: str
    text: str
    events: Iterator[Any]
    values: int = 0
    characters: int = 0
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)
    """What each anchor holds, and how many values and characters it adds wherever it is used."""

    def root(self) -> Node:
        found = [self.node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        found = [node for node in found if node.data] if len(found) > 1 else found
        if len(found) > 1:
            self.refuse(found[1], "A second YAML document starts here. Remove the --- line above it.")
        if not found or found[0].data in ("", None):
            raise RuleError(self.name, [Problem(None, "It is empty. The least it can say is `default: ask`.")])
        return found[0]

    def refuse(self, node: Node, message: str) -> NoReturn:
        raise RuleError(self.name, [Problem(node.line, message)])

    def count(self, node: Node, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            self.refuse(node, f"With its aliases written out it holds over {limits}. Use patterns, or split it.")

    def node(self, event: Any, depth: int) -> Node:
        mark = event.start_mark
        node = Node(mark.index, event.end_mark.index, mark.line + 1, mark.column)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.refuse(node, f"*{event.anchor} refers to no anchor above it. {_HINTS['*']}")
            node.data, *size = self.anchors[event.anchor]
            self.count(node, *size)
            return node
        if event.tag:
            self.refuse(node, f"YAML reads a leading ! as a tag, and rule files have none. {_QUOTE}")
        before = self.values, self.characters
        if isinstance(event, yaml.ScalarEvent):
            node.data = None if not event.style and event.value in ("null", "Null", "NULL", "~") else event.value
            if event.style == '"' and "_" * 12 in event.value and _PAIR.search(self.text, node.start, node.end):
                node.data = json.loads(self.text[node.start : node.end])
            self.count(node, 1, len(event.value))
            # A `|` text ends past its line breaks, which belong to the layout.
            node.end = node.start + len(self.text[node.start : node.end].rstrip())
        else:
            self.count(node, 1, 0)
            self.fill(node, event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = node.data, self.values - before[0], self.characters - before[1]
        return node

    def fill(self, node: Node, opening: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.refuse(node, f"It is nested over {MAX_DEPTH} levels deep, which no rule needs.")
        node.flow, node.entries = bool(opening.flow_style), {}
        is_list = isinstance(opening, yaml.SequenceStartEvent)
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            key = self.node(event, depth)
            step = len(node.entries) if is_list else self.new_key(node, key)
            value = key if is_list else self.node(next(self.events), depth)
            node.entries[step], node.end = (key, value), value.end
        if node.flow:
            node.end = event.end_mark.index  # type: ignore[union-attr]
        data = {step: value.data for step, (_, value) in node.entries.items()}
        merged = data.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                self.refuse(node.entries["<<"][0], "<< takes the alias of a mapping, as in `<<: *defaults`.")
            data = base | data
        node.data = list(data.values()) if is_list else data

    def new_key(self, mapping: Node, key: Node) -> str:
        if not isinstance(key.data, str):
            self.refuse(key, "This key is not a name. Put it in quotes.")
        if key.data != key.data.strip() or not key.data.isprintable():
            self.refuse(key, f"The key {key.data!r} has a stray or invisible character. Type it again.")
        if key.data[:1] in ("\u201c", "\u2018"):
            self.refuse(key, _HINTS["\u201c"])
        if mapping.entries and key.data in mapping.entries:
            first = mapping.entries[key.data][0].line
            self.refuse(
                key, f"Duplicate key {key.data!r}: it is on line {first} already. Merge the two, or remove one."
            )
        return key.data
