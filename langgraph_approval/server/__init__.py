"""Approvals over HTTP: on a LangGraph server, or in any FastAPI app."""

from langgraph_approval.extras import needs_extra

with needs_extra("server"):
    from langgraph_approval.server.app import add_approvals
    from langgraph_approval.server.auth import protect

__all__ = ["add_approvals", "protect"]
