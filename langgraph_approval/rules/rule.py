"""What an operator says about one tool, and about one server."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from langgraph_approval.rules.condition import Condition
from langgraph_approval.rules.words import (
    DECISIONS,
    Decisions,
    EffectWord,
    Name,
    Names,
    Settings,
    State,
    StateWord,
)


class Rule(Settings):
    """A tool's state, the conditions that change it for one call, and how its prompt looks."""

    state: StateWord | None = None
    """Left out, the state comes from a pattern, the server, the tool's effect or the gate's default."""
    allow_if: Condition | None = None
    """Run without asking when this holds."""
    ask_if: Condition | None = None
    """Ask when this holds. It beats `allow_if`."""
    deny_if: Condition | None = None
    """Refuse when this holds, whatever the mode, a grant or a person says."""
    description: str | None = None
    """The prompt's text."""
    decisions: Decisions = DECISIONS
    """What a person may answer. Rejecting is always possible."""
    remember: bool = True
    """Whether an approval may leave a grant."""
    effect: EffectWord | None = None
    """What the tool does. It overrides what the tool's author declared."""
    secret: Names = ()
    """Arguments to mask in the ledger, events and notifications: key names, at any depth."""

    def __init__(self, state: State | str | None = None, **options: Any) -> None:
        super().__init__(**(options if state is None else {"state": state, **options}))

    @property
    def loosens(self) -> bool:
        return self.state == "allow" or self.allow_if is not None or self.effect == "read"

    @model_validator(mode="after")
    def _disabled_is_final(self) -> Self:
        if self.state == "disabled" and (self.allow_if or self.ask_if):
            raise ValueError("A disabled tool is hidden, so allow_if and ask_if never apply. Use deny_if instead.")
        return self


def _as_rule(value: object) -> object:
    return value if isinstance(value, Rule | Mapping) else {"state": str(value)}


ToolRules = dict[Name, Annotated[Rule, BeforeValidator(_as_rule, json_schema_input_type=Rule | StateWord)]]


class Server(Settings):
    """The rules for the tools of one MCP server."""

    default: StateWord | None = None
    """The state of every tool on this server that has no rule of its own, read-only ones included."""
    tools: ToolRules = Field(default_factory=dict)
    """Rules by the server's own tool names, without the prefix."""
    trusted: bool = False
    """Believe the server when it says that a tool is read-only."""
    enabled: bool = True
    """False disables all its tools, whatever their rules say."""
