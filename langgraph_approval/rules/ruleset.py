"""Everything that one gate is told."""

from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Server, ToolRules
from langgraph_approval.rules.words import ModeWord, Name, Settings, StateWord


class Rules(Settings):
    """The rules and policies of one agent. Frozen: a change makes a new one."""

    tools: ToolRules = Field(default_factory=dict)
    """A state or a rule for each tool name or pattern."""
    servers: dict[Name, Server] = Field(default_factory=dict)
    default: StateWord = "ask"
    """The state of a tool that nothing else speaks of."""
    mode: ModeWord = "always_ask"
    """The mode of a thread that has not chosen one."""
    modes: dict[ModeWord, Name] = Field(default_factory=dict)
    """The modes that are withheld, each with the reason to show."""
    policies: tuple[Policy, ...] = ()
    agent: Name | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mode in self.modes:
            raise ValueError(f"The starting mode {self.mode!r} is withheld. Take it out of modes, or change mode.")
        for name, count in Counter(policy.name for policy in self.policies).items():
            if count > 1:
                raise ValueError(f"Two policies are named {name!r}. Give each its own name.")
        for policy in self.policies:
            if policy.agents and self.agent is None:
                raise ValueError(
                    f"Policy {policy.name!r} is attached to {', '.join(policy.agents)}, but the gate does not say "
                    "which agent it guards. Pass agent=."
                )
        return self

    def tool_named(self, name: str, server: str | None = None) -> ToolInfo:
        """All that a name says of a tool: the server whose prefix it has."""
        server = server or max((each for each in self.servers if name.startswith(f"{each}_")), key=len, default=None)
        return ToolInfo(name, server, server and name.removeprefix(f"{server}_"))

    @property
    def own_policies(self) -> list[Policy]:
        """The global policies and those attached to this agent."""
        return [policy for policy in self.policies if policy.agents is None or self.agent in policy.agents]
