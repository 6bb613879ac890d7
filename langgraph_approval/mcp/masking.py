"""Keeping a connection's secrets out of status, debug information and error messages."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from langgraph_approval.mcp.connections import Connection
from langgraph_approval.rules.secrets import MASK

_NAME = r"[\w-]*(?:token|secret|pass(?:word|wd|phrase)?|pwd|(?<![a-z])pat|key|auth|authorization|credentials?|cookie)"
_IN_TEXT = re.compile(
    r"://(?:[^/@\s:]*:)?([^/\s]+)@"  # In a URL: the password, or a lone user name.
    r"|://[^/@\s:]*:(?!\d+/)(\S+)@"  # A password with a slash that nobody escaped.
    rf"|^{_NAME}\s*[=:]\s*(?:(?:bearer|basic|token)\s+)?(.+)"  # A whole argument, such as a header.
    r"|[?&][^=&\s]+=([^&\s]+)"
    r"|\b(?:bearer|basic)\s+(\S+)"
    rf"|\b{_NAME}\"?\s*[=:]\s*\"?(?!bearer\s|basic\s)([^\s\"]+)"
    r"|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-z])([\w-]{32,})",  # Some services put the key in the path.
    re.IGNORECASE,
)
_SHORTEST = 6
"""To hide a value such as "1" or "true" wherever it occurs would make every text unreadable."""


class Masking:
    def __init__(self, connection: Connection) -> None:
        self._options = connection.options
        self.credentials = _forms(_credentials(connection))
        self._secrets = self.credentials | _forms([*connection.expanded, *(v for _, v in _settings(connection))])

    def hide(self, value: Any, tokens: Iterable[str] = (), *, only_credentials: bool = False) -> Any:
        """A copy of JSON, or of a text, without the connection's secrets and these tokens.

        `only_credentials` spares settings that do not look like one, such as a folder that the model has to know.
        """
        secrets = sorted((self.credentials if only_credentials else self._secrets).union(tokens), key=len, reverse=True)

        def hidden(part: Any) -> Any:
            if isinstance(part, dict):
                return {k: MASK if _is_secret(k) and isinstance(v, str) else hidden(v) for k, v in part.items()}
            if isinstance(part, list):
                return [hidden(item) for item in part]
            for secret in secrets if isinstance(part, str) else ():
                part = part.replace(secret, MASK)
            return part

        return hidden(value)

    def connection(self) -> dict[str, Any]:
        """The connection as it may be shown."""
        options = self._options
        shown: dict[str, Any] = {key: _masked(options[key]) for key in ("command", "cwd", "url") if key in options}
        if "args" in options:
            shown["args"] = [MASK if _is_flag(flag) else _masked(arg) for flag, arg in pairwise(["", *options["args"]])]
        names = {key: dict.fromkeys(options[key], MASK) for key in ("env", "headers", "oauth") if key in options}
        return {key: self.hide(value) for key, value in shown.items()} | names


def _is_secret(name: str) -> bool:
    return re.fullmatch(_NAME, name, re.IGNORECASE) is not None


def _is_flag(arg: str) -> bool:
    return arg.startswith("-") and _is_secret(arg)


def _masked(text: str) -> str:
    def hide(match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        return text[match.start() : start] + MASK + text[end : match.end()]

    return _IN_TEXT.sub(hide, text)


def _forms(secrets: Iterable[str]) -> set[str]:
    return {form for each in secrets for form in (each, unquote(each), repr(each)[1:-1]) if len(form) >= _SHORTEST}


def _settings(connection: Connection) -> list[tuple[str, str]]:
    return [each for key in ("env", "headers") for each in connection.options.get(key, {}).items()]


def _credentials(connection: Connection) -> Iterator[str]:
    options, settings = connection.options, _settings(connection)
    args = options.get("args", [])
    yield from (value for name, value in (*settings, *options.get("oauth", {}).items()) if _is_secret(name))
    yield from (arg for flag, arg in pairwise(args) if _is_flag(flag))
    for text in (*(value for _, value in settings), *args, options.get("url", "")):
        yield from (match[match.lastindex or 0] for match in _IN_TEXT.finditer(text))
