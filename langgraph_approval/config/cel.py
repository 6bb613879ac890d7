"""Conditions in CEL, the Common Expression Language. They are type-checked when they are read."""

import re
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from difflib import get_close_matches
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from langgraph_approval.config.paths import surely_within
from langgraph_approval.config.shell import runs_only
from langgraph_approval.extras import needs_extra
from langgraph_approval.rules.call import Call

with needs_extra("rules"):
    from cel_expr_python import cel  # type: ignore[import-untyped]
    from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]

MAX_LENGTH = 20_000
_VARIABLES = ("args", "tool", "server", "agent", "user")
_FUNCTIONS = (
    "within", "runs_only", "has", "size", "matches", "contains", "startsWith", "endsWith", "lowerAscii", "upperAscii",
    "trim", "split", "replace", "indexOf", "substring", "join", "all", "exists", "exists_one", "filter", "map", "int",
    "double", "string", "bool", "type", "timestamp", "duration",
)  # fmt: skip
_HABITS = {
    "and": "&&", "or": "||", "not": "!", "None": "null", "len": "size", "lower": "lowerAscii", "upper": "upperAscii",
    "float": "double", "str": "string", "any": "exists", "strip": "trim",
}  # fmt: skip
"""What Python calls things."""
_STRINGS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_ARGUMENT = re.compile(rf"""{_STRINGS.pattern}|//.*|(?<![\w.])(args)\b(?:\.(\w++)(?!\s*\()|\[["']([^"'\\]+)["']\])?""")
_UNSAFE = re.compile("[\0\ud800-\udfff]")


@lru_cache(maxsize=8192)
def compile_condition(source: str) -> Callable[[Call], object]:
    """A function that returns true or false for a call, or raises. A bad condition raises `ValueError` here."""
    if not source.strip() or len(source) > MAX_LENGTH or _UNSAFE.search(source):
        raise ValueError(f"A condition is 1 to {MAX_LENGTH:,} characters of text, such as 'args.amount < 100'.")
    if "\xa0" in source:
        raise ValueError("Bad condition: it has a no-break space. Type it again with plain spaces.")
    try:
        program = _environment().compile(source)
    except RuntimeError as error:
        raise ValueError(f"Bad condition: {_diagnose(source, str(error))}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError(f"Bad condition: it gives a {program.return_type().name().lower()}, not true or false.")

    # Deliberately crude: passing an argument that is not needed only costs time.
    sees_all = bool(re.search(r"\bargs\b(?!\.\w++(?!\s*[(/]))", source))

    def evaluate(call: Call) -> bool:
        args = {key: value for key, value in call.args.items() if sees_all or key in source}
        names = {"tool": call.tool, "server": call.server or "", "agent": call.agent or "", "user": call.user or ""}
        result = program.eval(data=_convert({"args": args, **names}))
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() != cel.Type.ERROR:
            raise TypeError(f"it gave a {result.type().name().lower()}, not true or false")
        raise ValueError(re.sub(r"^[A-Z_]+: ", "", str(result.value())))

    return evaluate


def arguments_in(source: str) -> set[str | None]:
    """The arguments that a condition names. None stands for any, as in `size(args)`."""
    return {found[2] or found[3] for found in _ARGUMENT.finditer(source) if found[1]}


@cache
def _environment() -> cel.Env:
    text = cel.Type.STRING

    def helper(name: str, function: Callable[[str, Any], bool]) -> cel.FunctionDecl:
        second = {"one": text, "many": cel.Type.List(text)}
        overloads = [cel.Overload(f"{name}_{key}", cel.Type.BOOL, [text, second[key]], impl=function) for key in second]
        return cel.FunctionDecl(name, overloads)

    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, text) | {"args": cel.Type.Map(text, cel.Type.DYN)},
        functions=[helper("within", surely_within), helper("runs_only", runs_only)],
        extensions=[ext_strings.ExtStrings()],
    )


def _convert(value: Any) -> Any:
    """To the types of JSON, so that a condition reads the same for a typed tool, an MCP tool and a recorded call."""
    if isinstance(value, str):
        # The library cuts text at a NUL, so "ok\0anything" would equal "ok".
        if "\0" in value or (not value.isascii() and _UNSAFE.search(value)):
            raise ValueError("an argument holds a NUL or is not valid Unicode")
        return value
    if value is None or isinstance(value, bool) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, int | float | Decimal | Fraction):
        if (number := float(value)) != number:
            raise ValueError("an argument is NaN")
        return number
    if isinstance(value, Mapping):
        return {_convert(key): _convert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return _convert(value.decode() if isinstance(value, bytes) else str(value))


def _diagnose(source: str, error: str) -> str:
    """The library's first complaint, with a remedy."""
    found = re.search(r"<input>:\d+:(\d+): (.*?)(?: \(in container|$)", error, re.MULTILINE)
    what = f"{found[2]} (column {found[1]})" if found else re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", error)
    code = _STRINGS.sub('""', source)
    if habit := re.search(r"(?<![.\w])(and|or|not)\b", code):
        return f"CEL writes {habit[1]!r} as {_HABITS[habit[1]]}."
    if unknown := re.search(r"undeclared reference to '(\w+)", what):
        name, known = unknown[1], {word.lower(): word for word in (*_VARIABLES, *_FUNCTIONS, "true", "false", "null")}
        close = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
        if meant := _HABITS.get(name) or (close and known[close[0]]):
            return f"unknown name {name!r}. Did you mean {meant!r}?"
        if re.search(rf"\b{name}\s*\(", code):
            return f"unknown function {name!r}. Use one of: {', '.join(_FUNCTIONS)}."
        return f"unknown name {name!r}. Did you mean args.{name}, or the text {name!r} in quotes?"
    if re.search("[\u2018\u2019\u201c\u201d]", code):
        return "it has curly quotes. Use straight ones."
    if re.search(r"(?<![=!<>])=(?!=)", code):
        return f"{what}. Compare with ==, <= or >=."
    if "null_type" in what:
        return f'{what}. A missing user, agent or server is "", not null.'
    return f"{what}."
