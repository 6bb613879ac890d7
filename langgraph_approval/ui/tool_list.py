"""The Python half of the tool settings list, which `assets/tools.js` draws in the notebook and the console."""

from collections.abc import Iterable, Mapping
from typing import Any

from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.rules.profile import Profile, Profiles
from langgraph_approval.rules.rule import Server
from langgraph_approval.rules.text import visible


def tool_groups(
    profiles: Profiles, tools: Iterable[ToolInfo], statuses: Mapping[str, Mapping[str, Any]] | None = None
) -> list[dict[str, Any]]:
    """The tools by server, with their states under these rules, as plain JSON.

    A server's status has a `state`, a `debug` mapping of texts, and optionally an `error`, a `sign_in_url` and an
    `action`, which is `connect` or `disconnect`.
    """
    servers, statuses = profiles.rules.servers, statuses or {}
    grouped: dict[str | None, list[dict[str, Any]]] = {name: [] for name in (*statuses, *servers)}
    for tool in sorted(tools, key=lambda tool: tool.name):
        grouped.setdefault(tool.server, []).append(_row(profiles.of(tool)))
    return [
        {
            "server": name,
            "label": visible(name) if name else "Your own tools",
            **servers.get(name or "", Server()).model_dump(include={"default", "enabled"}),
            "status": statuses.get(name or ""),
            "tools": grouped[name],
        }
        for name in sorted(grouped, key=lambda name: name or "")
    ]


def _row(profile: Profile) -> dict[str, Any]:
    tool = profile.tool
    tags = ["read-only"] * profile.read_only + ["depends on the arguments"] * profile.conditional
    tags += [f"policy {policy.name}" for policy in profile.policies if policy.enforcement == "enforce"]
    return {
        "name": tool.name,
        "name_on_server": tool.name_on_server,
        "label": visible(tool.name),
        "state": profile.state,
        "own": any(rule.state for _, rule in profile.exact),
        "reason": visible(profile.reason[:1].upper() + profile.reason[1:]),
        "tags": tags,
    }
