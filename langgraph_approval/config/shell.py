"""Whether a shell command line runs only listed commands."""

import re
import shlex
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from langgraph_approval.extras import needs_extra

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LENGTH = 10_000
"""The parser takes quadratic time on some broken lines."""
_JOINS = {"program", "list", "pipeline", "redirected_statement"}
_OPERATORS = {";", "&&", "||", "|"}
_QUOTED = r"""'[^']*'|"(?:[^"\\$`]|\\[^\n])*\""""
_WORD = re.compile(rf"(?:[\w@%+=:,./^~*?\[\]\x80-\U0010ffff-]|\\[ -~]|{_QUOTED})++")
"""A word that bash turns into text or file names, and nothing else."""
_FIXED = re.compile(rf"(?:[\w@%+=:,./\x80-\U0010ffff-]|\\[ -~]|{_QUOTED})++")
"""The same without `~` and wildcards: it can only mean itself."""
_PLAUSIBLE = re.compile(rf"(?:{_WORD.pattern}|[ \t\n;&|>]|<(?!<)|\\\n|(?<![^ \t\n;&|])#.*+)*+")
"""Only such lines reach the parser, which keeps hostile text away from most of its C code."""
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12]?>>?[ ]*/dev/null|<[ ]*/dev/null")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_BLANK = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n)*+")


def runs_only(command: str, allowed: str | Iterable[str]) -> bool:
    """Whether every command in this bash line begins with one of the allowed word sequences, such as "git status".

    Commands may be joined by `;`, `&&`, `||`, `|` and line breaks. Anything else is not a match: substitution,
    variables, assignments, redirection to or from a file, background jobs, control flow, or a parse error.
    """
    prefixes = [shlex.split(each) for each in ([allowed] if isinstance(allowed, str) else allowed)]
    if not all(prefixes):
        raise ValueError("an allowed command is empty, which would allow everything")
    if not isinstance(command, str):
        raise TypeError(f"the command is a {type(command).__name__}, not text")
    if len(command) > MAX_LENGTH or _CONTROL.search(command) or not _PLAUSIBLE.fullmatch(command):
        return False
    commands = _commands(command) or []
    return bool(commands) and all(any(_begins(words, prefix) for prefix in prefixes) for words in commands)


def _begins(words: list[str], prefix: list[str]) -> bool:
    first = words[: len(prefix)]
    return all(map(_FIXED.fullmatch, first)) and [shlex.split(word) for word in first] == [[word] for word in prefix]


@cache
def _bash() -> "Language":
    with needs_extra("rules"):
        import tree_sitter_bash
        from tree_sitter import Language
    return Language(tree_sitter_bash.language())


def _commands(line: str) -> list[list[str]] | None:
    """The words of each command as written, or None if the line holds anything else.

    The grammar is made for editors and differs from bash in corners. So each word, and each gap between two, is also
    checked against the few forms that both read alike.
    """
    language = _bash()
    from tree_sitter import Parser

    source = line.encode()
    root = Parser(language).parse(source).root_node
    if root.has_error:
        return None
    commands: list[list[str]] = []
    done, in_command = 0, False
    stack: list[tuple[Node, bool]] = [(root, False)]
    while stack:
        node, is_word = stack.pop()
        if not is_word and node.type in (*_JOINS, "command"):
            stack += [(child, node.type == "command") for child in reversed(node.children)]
            continue
        gap, text = source[done : node.start_byte], source[node.start_byte : node.end_byte].decode()
        if not _BLANK.fullmatch(gap):
            if gap.strip(b" \t\n"):
                return None
            in_command = False
        done = node.end_byte
        if node.type in _OPERATORS and text == node.type:
            in_command = False
        elif in_command and not gap:
            return None
        elif node.type == "comment" and "\n" not in text:
            in_command = False
        elif node.type == "file_redirect" and in_command and _HARMLESS_REDIRECT.fullmatch(text):
            pass
        elif is_word and _WORD.fullmatch(text) and in_command != (node.type == "command_name"):
            if not in_command:
                commands.append([])
            commands[-1].append(text)
            in_command = True
        else:
            return None
    return None if source[done:].strip(b" \t\n") else commands
