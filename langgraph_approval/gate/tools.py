"""What the gate needs to know about a tool: what was declared, its schema and its fingerprint."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.function_calling import convert_to_openai_function

from langgraph_approval.gate import private, schemas, secret_fields
from langgraph_approval.rules.arguments import check_limits, digest
from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.rule import Rule
from langgraph_approval.rules.words import Effect

AnyTool = BaseTool | Callable[..., Any] | dict[str, Any]
ToolT = TypeVar("ToolT", bound=BaseTool)


class _Declared(dict[str, Any]):
    """Its own type, because MCP servers can put any plain JSON into a tool's metadata."""


def declare(
    tool: ToolT,
    *,
    effect: Effect | None = None,
    secret: Iterable[str] = (),
    server: str | None = None,
    name_on_server: str | None = None,
) -> ToolT:
    """Say what a tool does, which of its arguments are secret, or which MCP server it is from. Returns the tool."""
    checked = Rule(effect=effect, secret=secret)
    given = {"effect": checked.effect, "secret": checked.secret, "server": server, "name_on_server": name_on_server}
    declared = _Declared(_declared(tool) | {key: value for key, value in given.items() if value})
    tool.metadata = {**(tool.metadata or {}), "approval": declared}
    return tool


def _declared(tool: BaseTool) -> dict[str, Any]:
    found = (tool.metadata or {}).get("approval")
    return found if isinstance(found, _Declared) else {}


def _read_only_hint(metadata: Mapping[str, Any]) -> bool:
    """As `langchain-mcp-adapters` and `langchain.mcp` each record it."""
    nested: Any = metadata
    for key in ("mcp", "tool", "annotations", "read_only_hint"):
        nested = nested.get(key) if isinstance(nested, Mapping) else None
    return nested is True or metadata.get("readOnlyHint") is True


class Spec:
    """A tool as the gate sees it. Without the tool, only its name is known and any arguments pass."""

    def __init__(self, info: ToolInfo, tool: BaseTool | None = None) -> None:
        self.info = info
        # A copy, so that the cache does not keep the tool alive and a later change to the tool shows.
        self._tool = tool and tool.model_copy()
        self.introduction = tool and {"name": tool.name, "description": tool.description}
        """What LangChain tells a callback of the tool."""
        self.has_tool = tool is not None
        self.checks_itself = tool is None or not isinstance(tool.args_schema, dict)
        """Whether LangChain validates its arguments anyway, as it does unless the schema is plain JSON Schema."""

    @cached_property
    def injected(self) -> frozenset[str]:
        return frozenset() if self._tool is None else private.injected_keys(self._tool)

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema of the arguments that the model sends."""
        if self._tool is None:
            return None
        if isinstance(self._tool.args_schema, dict):
            return self._tool.args_schema
        parameters: dict[str, Any] = convert_to_openai_function(self._tool)["parameters"]
        return parameters

    @cached_property
    def signature(self) -> str:
        """Changes when the same arguments may come to mean something else."""
        return digest([self.info.server, self.info.name, self.schema])

    @cached_property
    def definition(self) -> str:
        """Changes with anything that the model is told about the tool."""
        return digest([self.signature, self._tool and self._tool.description])

    @cached_property
    def has_validators(self) -> bool:
        return self._tool is not None and schemas.runs_code(self._model)

    @cached_property
    def _validate(self) -> Callable[[dict[str, Any]], Any]:
        return schemas.validator(self._model, self.injected)

    @cached_property
    def _model(self) -> Any:
        """The Pydantic model or JSON Schema of the arguments, if anything says what they are."""
        tool = self._tool
        if tool is None or tool.args_schema is not None:
            return tool and tool.args_schema
        parameters = inspect.signature(type(tool)._run).parameters.values()
        return None if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters) else tool.get_input_schema()

    @cached_property
    def arguments(self) -> list[secret_fields.Argument]:
        return secret_fields.arguments(self._model)

    def secret(self, declared: frozenset[str]) -> frozenset[str]:
        """The names to mask: those declared and those typed as secret, each with its aliases."""
        return declared.union(*(names for names, typed in self.arguments if typed or names & declared))

    def own_args(self, given: Any) -> dict[str, Any]:
        """A tool's input without its injected arguments. A bare string is its first argument."""
        if isinstance(self._tool, Tool) and self._tool.args_schema is None and isinstance(given, dict):
            return {"__arg1": next(iter(given.values()))} if len(given) == 1 else dict(given)  # It takes any one key.
        if isinstance(given, Mapping):
            return {key: value for key, value in given.items() if key not in self.injected}
        return {next(iter((self.schema or {}).get("properties", ())), "input"): given}

    def injected_args(self, given: Any) -> dict[str, Any]:
        """The part of a tool's input that `own_args` leaves out."""
        return {key: given[key] for key in self.injected if isinstance(given, Mapping) and key in given}

    def values(self, args: Mapping[str, Any], injected: Callable[[], Mapping[str, Any]] = dict) -> dict[str, Any]:
        """The arguments as the tool will receive them. Raises `ArgumentError` if it would not."""
        check_limits(args)
        args = self.own_args(args)
        # A validator may read the injected arguments.
        values: dict[str, Any] = self._validate(
            {**args, **injected()} if self.injected and self.has_validators else args
        )
        # An MCP server applies the defaults of its JSON Schema. LangChain does not.
        return schemas.defaults(self._model) | values if self.info.server and not self.checks_itself else values

    def describes(self, tool: BaseTool) -> bool:
        seen = self._tool
        return (
            seen is not None
            and seen.args_schema is tool.args_schema
            and seen.metadata is tool.metadata
            and (seen.name, seen.description) == (tool.name, tool.description)
        )


_specs: dict[int, Spec] = {}


def spec_of(tool: BaseTool) -> Spec:
    """Cached for as long as the tool lives. Tools are not hashable, so the key is the identity."""
    known = _specs.get(id(tool))
    if known and known.describes(tool):
        return known
    declared = _declared(tool)
    info = ToolInfo(
        name=tool.name,
        server=declared.get("server"),
        name_on_server=declared.get("name_on_server"),
        effect=declared.get("effect"),
        read_only_hint=_read_only_hint(tool.metadata or {}),
        secret=frozenset(declared.get("secret", ())),
    )
    if known is None:
        weakref.finalize(tool, _specs.pop, id(tool), None).atexit = False
    spec = _specs[id(tool)] = Spec(info, tool)
    return spec


def describe(tool: AnyTool) -> tuple[Spec, bool]:
    """The spec of anything that can be bound to a model, and whether the model's provider runs it."""
    if isinstance(tool, BaseTool):
        return spec_of(tool), False
    if not isinstance(tool, dict):
        return Spec(ToolInfo(tool.__name__)), False
    function = tool.get("function") or tool
    name = function.get("name") or tool.get("title") or tool.get("type") or next(iter(tool), "")
    has_schema = any(key in function for key in ("parameters", "input_schema", "properties"))
    return Spec(ToolInfo(name)), not has_schema and tool.get("type") not in ("function", "custom")
