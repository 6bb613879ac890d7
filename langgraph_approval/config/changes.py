"""The changes that a settings screen makes, as edits of a draft."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from langgraph_approval.config.document import Document
from langgraph_approval.config.draft import Draft
from langgraph_approval.config.errors import Place
from langgraph_approval.config.reading import STATE_KEYS
from langgraph_approval.rules.condition import TextCondition
from langgraph_approval.rules.policy import Policy


def section(document: Document, agent: str | None) -> Place:
    document.check_agent(agent)
    return () if agent is None else ("agents", agent)


def open_server(draft: Draft, place: Place) -> None:
    """Write a bare state out as a mapping, so that tools fit beside it."""
    if isinstance(state := draft.get(*place), str):
        draft.put(place, {"default": state})


def set_state(draft: Draft, place: Place, key: str, state: str | None) -> None:
    """Change an entry that is a bare state, or a mapping with its state under `key`."""
    entry = draft.get(*place)
    if state:
        draft.put((*place, key) if isinstance(entry, dict) or place[-1] in STATE_KEYS else place, state)
    else:
        draft.remove((*place, key) if isinstance(entry, dict) and entry.keys() - {key} else place)


def put_policy(draft: Draft, document: Document, policy: Policy, replaces: str | None) -> None:
    for agent in policy.agents or ():
        add_agent(draft, section(document, agent))
    name = replaces or policy.name
    if not replaces and all(each.name != name for each in document.policies):
        fields = {key: value for key, value in policy if value != Policy.model_fields[key].default}
        draft.put(("policies", len(document.policies)), {key: as_in_file(key, value) for key, value in fields.items()})
        return
    old = document.policy(name)
    place = ("policies", document.policies.index(old))
    for key, value in policy:
        if key == "agents" or value == getattr(old, key):
            continue
        if value is None:
            draft.remove((*place, key))
        elif isinstance(value, tuple):
            _set_names(draft, (*place, key), value)
        else:
            draft.put((*place, key), as_in_file(key, value))
    # Agents that name it in their own section stay there, unless they lose it or the name changes.
    stay = _detach(draft, document, name, keep=(policy.agents or ()) if policy.name == name else ())
    if policy.agents is None:
        draft.remove((*place, "agents"))
    else:
        _set_names(draft, (*place, "agents"), [agent for agent in policy.agents if agent not in stay])


def delete_policy(draft: Draft, document: Document, name: str) -> None:
    draft.remove(("policies", document.policies.index(document.policy(name))))
    _detach(draft, document, name, keep=())


def attach_policy(draft: Draft, document: Document, name: str, agent: str, attached: bool) -> None:
    document.check_agent(agent)
    policy = document.policy(name)
    if policy.agents is None and not attached:
        raise ValueError(f"Policy {name!r} is global, so no agent can opt out. Give it `agents` first.")
    if policy.agents is not None and attached != (agent in policy.agents):
        agents = (*policy.agents, agent) if attached else tuple(each for each in policy.agents if each != agent)
        put_policy(draft, document, policy.model_copy(update={"agents": agents}), None)


def add_agent(draft: Draft, place: Place) -> None:
    if place[-1] not in (draft.get(*place[:-1]) or ()):
        draft.put(place, {})


def _detach(draft: Draft, document: Document, name: str, *, keep: Collection[str]) -> list[str]:
    """Take the policy out of the agents' own sections, and return the agents whose section still names it."""
    naming = {agent: own for agent, own in document.agents.items() if name in own.policies}
    for agent, own in naming.items():
        if agent not in keep:
            _set_names(draft, ("agents", agent, "policies"), [each for each in own.policies if each != name])
    return [agent for agent in naming if agent in keep]


def _set_names(draft: Draft, place: Place, names: Collection[str]) -> None:
    """One entry at a time, which keeps the comments on the others."""
    old = draft.get(*place)
    if not isinstance(old, list) or not old:
        if [old] != list(names):
            draft.put(place, list(names))
        return
    for name in names:
        if name not in old:
            draft.put((*place, len(draft.get(*place))), name)
    for number in reversed(range(len(old))):
        if old[number] not in names:
            draft.remove((*place, number))


def as_in_file(key: str, value: Any) -> Any:
    if isinstance(value, timedelta):
        unit = next((unit for unit in ("days", "hours", "minutes") if not value % timedelta(**{unit: 1})), "seconds")
        return f"{value / timedelta(**{unit: 1}):f}".rstrip("0").rstrip(".") + unit[0]
    if isinstance(value, TextCondition):
        return value.source
    if callable(value):
        raise ValueError(f"{key} is a Python function, which cannot be saved. Write it as a CEL string.")
    return list(value) if isinstance(value, tuple) else value
