"""Routes for admins: tool states and policies."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, cast

from fastapi import APIRouter, Body, Depends, HTTPException, Query
from pydantic import BaseModel, ConfigDict

from langgraph_approval.config.changes import as_in_file
from langgraph_approval.config.document import Document, Section
from langgraph_approval.config.live import Follower
from langgraph_approval.config.store import Conflict, RuleStore, Snapshot
from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.profile import Profiles, is_pattern
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.words import Name, State
from langgraph_approval.server.desk import AtDesk, Desk, Person, admin
from langgraph_approval.server.replies import explain
from langgraph_approval.ui.tool_list import tool_groups

logger = logging.getLogger("langgraph_approval")
router = APIRouter(prefix="/settings", tags=["settings"], dependencies=[Depends(admin)])

AgentName = Annotated[str | None, Query(min_length=1, description="Left out, the rules that all agents share.")]
PolicyFields = Annotated[
    dict[str, Any],
    Body(description="As in a rule file.", examples=[{"name": "payments", "tools": ["pay"], "timeout": "2h"}]),
]


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    revision: str
    """Send it with a change, which gets status 409 if someone else was quicker."""
    agents: list[str]
    policies: list[dict[str, Any]]
    """All of them. `agents` is null in a global one."""
    policy_defaults: dict[str, Any]
    tool_groups: list[dict[str, Any]]
    """The agent's tools by server, with their states."""
    problems: list[str]
    """Why a running gate is not using these rules."""


class ToolState(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    tool: Name
    """With `server`, its name on that server."""
    server: Name | None = None
    state: State | None


class ServerState(BaseModel):
    model_config = ConfigDict(extra="forbid")

    server: Name
    state: State | None


class Attachment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    policy: Name
    attached: bool


class Change:
    """What every change comes with."""

    def __init__(self, desk: AtDesk, person: Person, revision: str, agent: AgentName = None) -> None:
        self.desk, self.agent, self.rules = desk, agent, cast(RuleStore, desk.rules)
        self._revision, self._by = revision, person.name

    def make(self, change: Callable[..., Snapshot], *args: Any, **options: Any) -> View:
        view = _view(self.desk, self.agent, partial(change, *args, **options, revision=self._revision, by=self._by))
        logger.info("%r changed %s with %s.", self._by, self.rules.name, change.__name__)
        return view


Changing = Annotated[Change, Depends()]


@router.get("")
def get_settings(desk: AtDesk, agent: AgentName = None) -> View:
    return _view(desk, agent, cast(RuleStore, desk.rules).read)


@router.put("/tool")
def set_tool(change: Changing, body: ToolState) -> View:
    """Set a tool's state, or clear it with null."""
    return change.make(change.rules.set_tool, body.tool, body.state, server=body.server, agent=change.agent)


@router.put("/server")
def set_server_default(change: Changing, body: ServerState) -> View:
    """Set the state of a server's tools that have no rule, or clear it with null."""
    return change.make(change.rules.set_server_default, body.server, body.state, agent=change.agent)


@router.put("/attachment")
def attach_policy(change: Changing, body: Attachment) -> View:
    """Attach a policy to the agent, or detach it."""
    if change.agent is None:
        raise HTTPException(422, "Name the agent, as in ?agent=sales.")
    return change.make(change.rules.attach_policy, body.policy, change.agent, body.attached)


@router.post("/policies")
def create_policy(change: Changing, policy: PolicyFields) -> View:
    def add_policy(**options: Any) -> Snapshot:
        new, now = Policy.model_validate(policy), change.rules.read()
        if now.revision == options["revision"] and any(each.name == new.name for each in now.document.policies):
            raise ValueError(f"There is a policy named {new.name!r} already. Edit that one, or choose another name.")
        return change.rules.put_policy(new, **options)

    return change.make(add_policy)


@router.put("/policies/{name:path}")
def replace_policy(change: Changing, name: str, policy: PolicyFields) -> View:
    """Replace the whole policy. Another name in the body renames it."""
    return change.make(change.rules.put_policy, policy, replaces=name)


@router.delete("/policies/{name:path}")
def delete_policy(change: Changing, name: str) -> View:
    return change.make(change.rules.delete_policy, name)


def _view(desk: Desk, agent: str | None, get: Callable[[], Snapshot]) -> View:
    try:
        snapshot = get()
        document, rules = snapshot.document, snapshot.document.rules_for(agent)
    except Conflict:
        raise HTTPException(409, "Someone else changed the settings first, so nothing was saved.") from None
    except ValueError as error:
        raise HTTPException(422, explain(error)) from None
    except OSError as error:
        raise HTTPException(503, f"The rules cannot be read or written. {error}") from None
    gates = [gate for gate in desk.gates if agent in (None, gate.agent)]
    known = {tool.name: tool for gate in gates for tool in gate.known_tools}
    groups = tool_groups(Profiles(rules), ({tool.name: tool for tool in _named_in(rules)} | known).values())
    for group in groups:
        for row in group["tools"]:
            row["own"] = _has_state(_section(document, agent), group["server"], row)
    defaults = Policy(name="new", tools=("new",))
    return View(
        revision=snapshot.revision,
        agents=list(document.agents),
        policies=list(map(_as_written, document.policies)),
        policy_defaults=_as_written(defaults) | {"name": "", "tools": []},
        tool_groups=groups,
        problems=list({cast(Follower, gate.source).problem or "" for gate in gates} - {""}),
    )


def _as_written(policy: Policy) -> dict[str, Any]:
    return {key: as_in_file(key, value) for key, value in policy}


def _named_in(rules: Rules) -> Iterator[ToolInfo]:
    """The tools that the rules speak of, which a gate may not have been shown yet."""
    yield from (ToolInfo(name) for name in rules.tools if not is_pattern(name))
    yield from (ToolInfo(name) for policy in rules.policies for name in policy.tools if not is_pattern(name))
    for server, own in rules.servers.items():
        yield from (ToolInfo(f"{server}_{name}", server, name) for name in own.tools if not is_pattern(name))


def _section(document: Document, agent: str | None) -> Section:
    return document if agent is None else document.agents.get(agent, Section())


def _has_state(section: Section, server: str | None, row: dict[str, Any]) -> bool:
    """Whether there is a state here to reset, and not only in the shared rules."""
    tools = section.tools if server is None else section.servers[server].tools if server in section.servers else {}
    rule = tools.get(row["name_on_server"] or row["name"])
    return bool(rule and rule.state)
