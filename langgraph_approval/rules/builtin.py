"""What the built-in tools of LangChain and deepagents do."""

from collections.abc import Mapping
from types import MappingProxyType

from langgraph_approval.rules.rule import Rule

_EFFECTS = {
    # The to-do list and the summary change only the agent's own notes, so they count as reads.
    "read": (
        "ls read_file glob grep glob_search grep_search tool_search check_async_task list_async_tasks "
        "write_todos compact_conversation"
    ),
    "write": "write_file edit_file delete",
    "execute": "execute shell task start_async_task update_async_task cancel_async_task",
}

BUILTIN_TOOLS: Mapping[str, Rule] = MappingProxyType(
    {name: Rule.model_construct(effect=effect) for effect, names in _EFFECTS.items() for name in names.split()}
)
"""Effects by tool name. Spread it into a gate: `Gate(tools={**BUILTIN_TOOLS, "task": "allow"})`."""
