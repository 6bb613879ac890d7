"""Reading the adapters' connection dict, or an `mcpServers` file."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from langgraph_approval.rules.words import suggest

Source = Mapping[str, Any] | str | os.PathLike[str]

_OPTIONS = {
    "stdio": ("command", "args", "env", "cwd", "encoding", "encoding_error_handler", "session_kwargs"),
    "http": (
        *("url", "headers", "timeout", "sse_read_timeout", "terminate_on_close"),
        *("session_kwargs", "httpx_client_factory", "auth", "oauth"),
    ),
}
_KEYS = (*_OPTIONS["stdio"], *_OPTIONS["http"], "type", "transport", "disabled", "enabled")
_SHAPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("command", "url"), (str, "text")),
    **dict.fromkeys(("env", "headers", "oauth"), (Mapping, "an object")),
    **dict.fromkeys(("disabled", "enabled"), (bool, "true or false")),
    "args": (list | tuple, "a list"),
}
_OAUTH = ("client_id", "client_secret", "callback_port")
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^}]+?)(?::-(?P<default>[^}]*))?\}")


@dataclass
class Connection:
    name: str
    transport: str
    enabled: bool
    options: dict[str, Any] = field(repr=False)
    problem: str | None = None
    """Why it cannot be used here. That costs only this server's tools."""
    expanded: list[str] = field(default_factory=list, repr=False)
    """The values that came from environment variables."""

    @property
    def signs_in(self) -> bool:
        """Whether each user's own OAuth tokens apply, as they do unless it was given credentials."""
        given = self.options.get("auth") or "authorization" in map(str.lower, self.options.get("headers", ()))
        return self.transport == "http" and not (given or self.problem or urlsplit(self.options["url"]).password)


def read_connections(source: Source) -> dict[str, Connection]:
    if isinstance(source, Mapping):
        entries, is_file = source.get("mcpServers", source), "mcpServers" in source
    else:
        entries, is_file = _read_file(Path(source).expanduser()), True
    if not isinstance(entries, Mapping):
        raise ValueError("The MCP servers must be an object, with each server's name as its key.")
    return {name: _connection(name, entry, is_file) for name, entry in entries.items()}


def _read_file(path: Path) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ValueError(f"{path} has {key!r} twice in one object. Remove or rename one.")
        return dict(pairs)

    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=distinct)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Look for a comment, a trailing comma or a single backslash."
        ) from None
    return document.get("mcpServers", document.get("servers", document)) if isinstance(document, dict) else document


def _connection(name: str, entry: Any, is_file: bool) -> Connection:
    if not (name and isinstance(entry, Mapping) and (entry.get("command") or entry.get("url"))):
        raise ValueError(f'MCP server {name!r} needs a "command" or a "url". In a file, servers go under "mcpServers".')
    entry = {key: value for key, value in entry.items() if value is not None}
    for key, value in entry.items():
        # Files are shared with other programs, whose own keys pass.
        if key not in _KEYS and (not is_file or get_close_matches(key.lower(), _KEYS, cutoff=0.8)):
            raise ValueError(f"MCP server {name!r} has an unknown option {key!r}. {suggest(key, _KEYS)}")
        if key in _SHAPES and not isinstance(value, _SHAPES[key][0]):
            raise ValueError(f"The {key!r} of MCP server {name!r} must be {_SHAPES[key][1]}.")
    written = entry.get("transport") or entry.get("type") or ("stdio" if "command" in entry else "http")
    transport = re.sub(r"^streamable[-_]?", "", str(written).lower())
    enabled = entry.get("enabled", True) and not entry.get("disabled")
    connection = Connection(name, transport, enabled, {k: entry[k] for k in _OPTIONS.get(transport, ()) if k in entry})
    if transport not in _OPTIONS:
        connection.problem = f"The transport {written!r} is not supported. Use stdio or streamable_http"
    elif (needed := _OPTIONS[transport][0]) not in entry:
        raise ValueError(f"MCP server {name!r} uses {written}, which needs {needed!r}.")
    else:
        _complete(connection, is_file)
    return connection


def _complete(connection: Connection, is_file: bool) -> None:
    """Turn values into text, and fill in `${VARIABLES}`. Code can do that itself, except where the adapters do."""
    options = connection.options

    def variable(match: re.Match[str]) -> str:
        if value := os.environ.get(match["name"]):
            connection.expanded.append(value)
        elif value is None and match["default"] is None:
            connection.problem = f"The environment variable {match['name']} is not set. Set it, and load again"
        return value or match["default"] or ""

    def text(value: Any, key: str) -> str:
        written = json.dumps(value) if isinstance(value, bool) else str(value)
        return _VARIABLE.sub(variable, written) if is_file or key == "env" else written

    for key in options.keys() & {"command", "url", "cwd"}:
        options[key] = text(options[key], key).strip()
    for key in options.keys() & {"env", "headers", "oauth"}:
        options[key] = {name: text(value, key) for name, value in options[key].items() if value is not None}
    if "args" in options:
        options["args"] = [text(value, "args") for value in options["args"]]
    if "headers" in options:
        options["headers"] = {name: value.strip() for name, value in options["headers"].items()}
    if "oauth" in options:
        options["oauth"] = {re.sub(r"(?=[A-Z])", "_", key).lower(): value for key, value in options["oauth"].items()}
        for key in sorted(options["oauth"].keys() - set(_OAUTH)):
            connection.problem = f"The oauth option {key!r} is unknown. {suggest(key, _OAUTH)}"
    for key in options.keys() & {"command", "cwd"}:
        options[key] = os.path.expanduser(options[key])
    if "url" in options and not _is_url(options["url"]):
        connection.problem = (
            connection.problem or "The url must have the form https://HOST/PATH or http://HOST:PORT/PATH"
        )


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
