"""Static HTML for notebook outputs. It has no script and no stylesheet, so it also reads well in a saved notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from langgraph_approval.rules.text import as_json, visible

_FOLD = 400
_CELL = 'style="text-align:left;vertical-align:top;white-space:pre-wrap;overflow-wrap:anywhere"'


def table(title: str, rows: Iterable[tuple[str, object]], args: Mapping[str, Any] | None = None) -> str:
    """A titled table of the arguments, then the rows that have a value. Long text is folded, never cut."""
    cells = [(f"<code>{_text(name)}</code>", _folded(as_json(value), "code")) for name, value in (args or {}).items()]
    cells += [(_text(name), _folded(str(value), "span")) for name, value in rows if value]
    body = "".join(f"<tr><th {_CELL}>{name}</th><td {_CELL}>{value}</td></tr>" for name, value in cells)
    # The classes keep Jupyter from typesetting what stands between two dollar signs.
    head = f'<tr><th colspan="2" {_CELL}>{_text(title)}</th></tr>'
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _text(text: str) -> str:
    return escape(visible(text, keep="\n"))


def _folded(text: str, tag: str) -> str:
    rest = text[_FOLD:]
    more = f"<details><summary>{len(rest):,} more characters</summary><{tag}>{_text(rest)}</{tag}></details>"
    return f"<{tag}>{_text(text[:_FOLD])}</{tag}>{more if rest else ''}"
