"""Holding rules against the tools that an agent really has."""

import asyncio
import inspect
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from langchain_core.tools import BaseTool

from langgraph_approval.config.cel import arguments_in
from langgraph_approval.config.document import VARIABLE, Document
from langgraph_approval.gate.tools import Spec, spec_of
from langgraph_approval.hooks.gate import as_tools
from langgraph_approval.rules.condition import source
from langgraph_approval.rules.profile import Profile, Profiles
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.spelling import misspellings
from langgraph_approval.rules.words import suggest


def specs_in(found: Any) -> list[Spec]:
    """The tools of a list, of a compiled graph, or of a function, plain or async, that returns either."""
    if inspect.isfunction(found):
        found = asyncio.run(found()) if inspect.iscoroutinefunction(found) else found()
    tools: Iterable[BaseTool] = ()
    if isinstance(found, list | tuple):
        tools = as_tools(found)
    elif nodes := getattr(found, "nodes", None):
        tables = (getattr(getattr(node, "bound", None), "tools_by_name", {}) for node in nodes.values())
        tools = {name: tool for table in tables for name, tool in table.items()}.values()
    if not tools:
        raise ValueError("No tools were found there. Name a list of tools, a compiled agent, or a function for either.")
    return [spec_of(tool) for tool in tools]


def spec_for(tool: str, server: str | None, rules: Rules, specs: Collection[Spec]) -> Spec:
    """One of the real tools, or without them a tool of which only the name is known."""
    if specs:
        by_name = {spec.info.name: spec for spec in specs}
        if tool not in by_name:
            raise ValueError(f"Unknown tool {tool!r}. {suggest(tool, by_name)}")
        return by_name[tool]
    return Spec(rules.tool_named(tool, server))


def remarks(document: Document) -> Iterator[str]:
    """What is valid, but may not be meant."""
    yield from (f"Policy {p.name!r} is attached to no agent." for p in document.policies if p.agents == ())
    for role, urls in document.channels.items():
        if not all(map(VARIABLE.search, urls)):
            yield f"A channel of {role!r} is written out. If it holds a token, use ${{NAME}} for it."
    try:
        document.channel_urls()
    except ValueError as error:
        yield str(error)


def conditions(profile: Profile) -> list[str]:
    """The text of each condition that a call of this tool can meet."""
    own = (each for _, r in profile.exact + profile.patterns for each in (r.deny_if, r.ask_if, r.allow_if))
    return [source(each) for each in (*own, *(policy.when for policy in profile.policies)) if each]


def mistakes(profiles: Profiles, specs: Collection[Spec]) -> Iterator[str]:
    """Misspelt tools, and conditions on an argument that none of their tools has."""
    yield from misspellings(profiles.rules, [spec.info for spec in specs])
    users: dict[str, list[Spec]] = {}
    for spec in specs:
        for condition in conditions(profiles.of(spec.info)):
            users.setdefault(condition, []).append(spec)
    for condition, those in users.items():
        schemas = [spec.schema or {} for spec in those]
        if all("properties" in schema and not schema.get("additionalProperties") for schema in schemas):
            real = {name for schema in schemas for name in schema["properties"]}
            for name in sorted(filter(None, arguments_in(condition) - real)):
                remedy = suggest(name, sorted(real)) if real else "It takes none."
                yield f"{those[0].info.name} has no argument {name!r}, which `{condition}` needs. {remedy}"


def unused(profiles: Profiles, specs: Collection[Spec]) -> Iterator[str]:
    """Rules that match none of these tools. They may be meant for another agent or a subagent."""
    rules, names = profiles.rules, [spec.info.name for spec in specs]
    for key in rules.tools:
        if not _matches(key, names):
            yield f"The rule for {key!r} matches no tool."
    for policy in rules.policies:
        yield from (f"{k!r} in policy {policy.name!r} matches no tool." for k in policy.tools if not _matches(k, names))
    for name, server in rules.servers.items():
        theirs = [profiles.of(spec.info) for spec in specs if spec.info.server == name]
        if not theirs:
            yield f"No tool is from server {name!r}."
            continue
        used = {key for profile in theirs for key, _ in profile.exact + profile.patterns}
        yield from (f"{key!r} of server {name!r} matches no tool." for key in server.tools if key not in used)


def _matches(key: str, names: Collection[str]) -> bool:
    return key in names or any(fnmatchcase(name, key) for name in names)
