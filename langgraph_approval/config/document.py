"""What a rule file says, and the rules that follow from it for each agent."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from langgraph_approval.config.errors import Misplaced, Place
from langgraph_approval.rules.condition import Condition, TextCondition, source
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Rule, Server, ToolRules
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.words import ModeWord, Name, Names, Settings, StateWord, suggest

T = TypeVar("T")
VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)$")


def _as_server(value: object) -> object:
    return {"default": value} if isinstance(value, str) else value


def _known_version(value: object) -> int:
    if str(value) != "1":
        raise ValueError(f"This release reads version 1, not {value}. Upgrade langgraph-approval.")
    return 1


def _are_urls(urls: tuple[str, ...]) -> tuple[str, ...]:
    if not all(VARIABLE.search(url) or "://" in url for url in urls):
        raise ValueError("A channel is an Apprise URL. Take it from the environment, as in ${FINANCE_SLACK_URL}.")
    return urls


class Disabled(Rule):
    """A tool that a file switches off. Its `ask_if` still binds an agent that switches it on again."""

    dormant_ask_if: Condition | None = None


class Section(Settings):
    tools: ToolRules = Field(default_factory=dict)
    """A state or a rule for each tool name or pattern."""
    servers: dict[Name, Annotated[Server, BeforeValidator(_as_server, json_schema_input_type=Server | StateWord)]] = (
        Field(default_factory=dict)
    )
    """The rules for each MCP server. A bare state is its default."""
    default: StateWord = "ask"
    """The state of a tool that nothing else speaks of."""
    mode: ModeWord = "always_ask"
    """The mode of a thread that has not chosen one."""
    modes: dict[ModeWord, Name] = Field(default_factory=dict)
    """The modes that are withheld, each with the reason to show."""


class Agent(Section):
    """What differs for one agent. Whatever it leaves out is shared."""

    policies: Names = ()
    """The names of the policies that are attached to it."""


class Document(Section):
    """Rules and policies for langgraph-approval."""

    version: Annotated[Literal[1], BeforeValidator(_known_version)] = 1
    """The version of this format."""
    policies: tuple[Policy, ...] = ()
    """Every policy. One without `agents` is global."""
    channels: dict[Name, Annotated[Names, AfterValidator(_are_urls)]] = Field(default_factory=dict)
    """Where each role hears of requests: Apprise URLs, in which ${NAME} is an environment variable."""
    agents: dict[Name, Agent] = Field(default_factory=dict)
    """Each agent's own tools, server bindings and attached policies."""

    def rules_for(self, agent: str | None = None) -> Rules:
        """The rules of one agent. Without a name, the shared rules and the global policies."""
        self.check_agent(agent)
        return self.rules_or_shared(agent)

    def rules_or_shared(self, agent: str | None) -> Rules:
        """The same, but an agent that is not listed gets the shared rules."""
        own = self.agents.get(agent or "") or Agent()
        return Rules(
            tools=_overlay(self.tools, own.tools, _rule),
            servers=_overlay(self.servers, own.servers, _server),
            default=(own if "default" in own.model_fields_set else self).default,
            mode=(own if "mode" in own.model_fields_set else self).mode,
            modes=self.modes | own.modes,
            policies=tuple(policy for policy in self.policies if policy.agents is None or agent in policy.agents),
            agent=agent,
        )

    def check_agent(self, agent: str | None, *, required: bool = False) -> None:
        """Where no agents are listed, any name will do."""
        if self.agents and agent is None and required:
            raise ValueError(f"The rules differ by agent, so name one: {', '.join(self.agents)}.")
        if self.agents and agent is not None and agent not in self.agents:
            raise ValueError(f"Unknown agent {agent!r}. {suggest(agent, self.agents)} A new one goes under `agents`.")

    def policy(self, name: str) -> Policy:
        for policy in self.policies:
            if policy.name == name:
                return policy
        remedy = suggest(name, (each.name for each in self.policies)) if self.policies else "Add it to `policies`."
        raise ValueError(f"Unknown policy {name!r}. {remedy}")

    def channel_urls(self) -> dict[str, list[str]]:
        """The channels, with their environment variables filled in."""

        def value(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            if found := os.environ.get(name, "").strip():
                return found
            raise ValueError(f"A channel needs the environment variable {name}, which is not set.")

        return {role: [VARIABLE.sub(value, url) for url in urls] for role, urls in self.channels.items()}

    @model_validator(mode="after")
    def _attach(self) -> Self:
        """Check the names that cross sections, and give each policy all its agents, wherever they are written."""
        names: set[str] = set()
        for number, policy in enumerate(self.policies):
            if policy.name in names:
                raise Misplaced(("policies", number, "name"), f"Two policies are named {policy.name!r}. Rename one.")
            names.add(policy.name)
            for agent in set(policy.agents or ()) - self.agents.keys():
                remedy = suggest(agent, self.agents) if self.agents else f"Add `agents: {{{agent}: {{}}}}` to the file."
                raise Misplaced(("policies", number, "agents"), f"Agent {agent!r} is not under `agents`. {remedy}")
        for agent, own in self.agents.items():
            for name in own.policies:
                if _at(("agents", agent, "policies"), self.policy, name).is_global:
                    raise Misplaced(
                        ("agents", agent, "policies"),
                        f"Policy {name!r} is global, so it applies to every agent. Take it out here, or give the "
                        "policy `agents: []` to apply it only to the agents that name it.",
                    )
        object.__setattr__(self, "policies", tuple(map(self._with_agents, self.policies)))
        for each in (None, *self.agents):
            _at(("agents", each) if each else ("modes",), self.rules_or_shared, each)
        return self

    def _with_agents(self, policy: Policy) -> Policy:
        if policy.agents is None:
            return policy
        naming = (agent for agent, own in self.agents.items() if policy.name in own.policies)
        return policy.model_copy(update={"agents": tuple(dict.fromkeys((*policy.agents, *naming)))})


def _at(place: Place, function: Callable[[Any], T], argument: object) -> T:
    try:
        return function(argument)
    except ValueError as error:
        cause = error.errors()[0]["ctx"]["error"] if hasattr(error, "errors") else error
        raise Misplaced(place, str(cause)) from None


def _overlay(shared: Mapping[str, T], own: Mapping[str, T], join: Callable[[T, T], T]) -> dict[str, T]:
    return {**shared, **{key: join(shared[key], each) if key in shared else each for key, each in own.items()}}


def _given(settings: Settings) -> dict[str, Any]:
    given = settings.model_fields_set - {"dormant_ask_if"}
    return {key: value for key, value in settings if key in given and value is not None}


def _server(shared: Server, own: Server) -> Server:
    return shared.model_copy(update=_given(own) | {"tools": _overlay(shared.tools, own.tools, _rule)})


def _rule(shared: Rule, own: Rule) -> Rule:
    """An agent's rule replaces what it sets, except that restrictions add up."""
    if isinstance(shared, Disabled):
        shared = shared.model_copy(update={"ask_if": shared.dormant_ask_if})
    changes = _given(own) | {"secret": tuple(dict.fromkeys(shared.secret + own.secret))}
    if own.state:
        changes["allow_if"] = own.allow_if  # An agent's `ask` must ask, whatever the shared rule lets through.
    for key in ("ask_if", "deny_if"):
        if all(both := (getattr(shared, key), getattr(own, key))):
            # A CEL comment runs to the end of its line.
            texts = (text + "\n" if "//" in text else text for text in map(source, both))
            changes[key] = TextCondition(" || ".join(f"({text})" for text in texts))
    if changes.get("state", shared.state) == "disabled":
        changes |= {"allow_if": None, "ask_if": None}
    return shared.model_copy(update=changes)
