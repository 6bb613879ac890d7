"""Rules that miss their tool by a slip of the finger."""

import re
from collections.abc import Collection, Iterable, Iterator

from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.profile import is_pattern
from langgraph_approval.rules.ruleset import Rules


def misspellings(rules: Rules, tools: Collection[ToolInfo]) -> Iterator[str]:
    """A message for each name in the rules that is one slip away from a tool that has no rule of its own.

    Other unknown names pass: a gate may serve several agents, and subagents and middleware bring tools of their own.
    """
    names = {tool.name for tool in tools}
    yield from slips("The gate has a rule for", rules.tools, names)
    yield from slips("The gate has rules for server", rules.servers, {tool.server for tool in tools if tool.server})
    for policy in rules.own_policies:
        yield from slips(f"Policy {policy.name!r} names", policy.tools, names)
    for name, server in rules.servers.items():
        theirs = {tool.name_on_server or tool.name for tool in tools if tool.server == name}
        yield from slips(f"Server {name!r} has a rule for", server.tools.keys() - (names - theirs), theirs)


def slips(owner: str, written: Collection[str], real: set[str]) -> Iterator[str]:
    unknown = [name for name in written if name not in real and not is_pattern(name)]
    if not unknown:
        return
    near = {variant: name for name in sorted(real.difference(written)) for variant in _variants(name)}
    for name in unknown:
        meant = next((near[variant] for variant in _variants(name) if variant in near), None)
        if meant and re.findall(r"\d+", meant) == re.findall(r"\d+", name):
            yield f"{owner} {name!r}, which does not exist. Did you mean {meant!r}? If not, name {meant!r} there too."


def _variants(name: str) -> Iterable[str]:
    """Two names share a variant if one letter is added, dropped, changed or moved. `get_x` and `set_x` do not."""
    word = re.sub(r"[\W_]", "", name.lower())
    return [word, *(word[:i] + word[i + 1 :] for i in range(1, len(word)))]
