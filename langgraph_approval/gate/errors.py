"""Errors that must reach the host.

They derive from LangGraph's `GraphBubbleUp`, which tool error handlers and retries let through. Otherwise the model
would get them as a tool's result and the host would never know.
"""

from langgraph.errors import GraphBubbleUp


class SetupError(GraphBubbleUp, ValueError):
    """The gate cannot work as it is set up. Nothing ran, and pending requests stay answerable."""


class AlreadyDecided(GraphBubbleUp):
    """Another resume took this request first. This one changed nothing."""

    def __init__(self, request_id: str) -> None:
        super().__init__(request_id)
        self.request_id = request_id

    def __str__(self) -> str:
        return (
            f"Request {self.request_id} was already decided by another resume, so this one did nothing. "
            "Read the thread's state for the outcome; if it has not moved on, invoke it with None."
        )
