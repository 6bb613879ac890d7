"""MCP servers: load, status, sign-in."""

from typing import TYPE_CHECKING, Any

from langgraph_approval.extras import needs_extra
from langgraph_approval.mcp.names import bind_server
from langgraph_approval.mcp.pause import SignInRequest, pending_sign_ins
from langgraph_approval.mcp.status import ServerStatus

if TYPE_CHECKING:
    from langgraph_approval.mcp.servers import McpServers as McpServers

__all__ = ["ServerStatus", "SignInRequest", "bind_server", "pending_sign_ins"]


def __getattr__(name: str) -> Any:
    # It needs the adapters, which cannot be installed beside `langchain[mcp]`.
    if name != "McpServers":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("mcp"):
        import langchain_mcp_adapters  # noqa: F401

        from langgraph_approval.mcp.servers import McpServers
    return McpServers
