"""An organisation's demand that the right person approves a call in time."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import Field

from langgraph_approval.rules import text
from langgraph_approval.rules.condition import Condition
from langgraph_approval.rules.templates import fill, placeholders
from langgraph_approval.rules.words import DECISIONS, Decisions, Duration, Name, Names, Settings, SeverityWord, one_of

Routing = Literal["self", "delegated"]
Enforcement = Literal["disabled", "observe", "enforce"]


class Policy(Settings):
    """Calls that match need this policy's approval. No mode, grant or `allow` lifts it."""

    name: Name
    tools: Annotated[Names, Field(min_length=1)]
    """Tool names or patterns, as the model sees them."""
    when: Condition | None = None
    """Match only the calls for which this holds."""
    severity: SeverityWord = "medium"
    enforcement: Annotated[Enforcement, one_of("enforcement", ("disabled", "observe", "enforce"))] = "enforce"
    """`observe` records a match and lets the call go on to the ordinary rules."""
    agents: Names | None = None
    """The agents it is attached to. Left out, it is global."""
    routing: Annotated[Routing, one_of("routing", ("self", "delegated"))] = "delegated"
    """`self` asks the chatting user first; `delegated` goes straight to the approvers."""
    role: Name | None = None
    """The role that approvers need. Left out, the request goes to the general queue."""
    approvals: Annotated[int, Field(ge=1, le=100)] = 1
    """How many different approvers must agree."""
    timeout: Duration = timedelta(minutes=60)
    """How long the approvers have before the call is refused."""
    inline_timeout: Duration = timedelta(minutes=5)
    """How long the chatting user has before the request moves to the approvers."""
    decisions: Decisions = DECISIONS
    """What a person may answer. Rejecting is always possible."""
    confirmation: Annotated[str, placeholders("tool_name", "changes_details_short", "changes_details_full")] = (
        "Run {tool_name}? {changes_details_short}"
    )
    """The prompt's text."""
    waiting_message: Annotated[
        str, Field(max_length=500), placeholders("tool_name", "policy_name", "approver_role", "timeout_minutes")
    ] = "{tool_name} is waiting for approval by {approver_role}, for up to {timeout_minutes} minutes."
    """What the chatting user sees while the approvers decide."""

    @property
    def is_global(self) -> bool:
        return self.agents is None

    def confirmation_for(self, tool: str, args: Mapping[str, Any]) -> str:
        return fill(
            self.confirmation,
            {
                "tool_name": lambda: text.visible(tool),
                "changes_details_short": lambda: text.summary(args),
                "changes_details_full": lambda: text.details(args),
            },
        )

    def waiting_message_for(self, tool: str) -> str:
        return fill(
            self.waiting_message,
            {
                "tool_name": lambda: text.visible(tool),
                "policy_name": lambda: self.name,
                "approver_role": lambda: self.role or "an approver",
                "timeout_minutes": lambda: f"{round(self.timeout / timedelta(minutes=1), 2):g}",
            },
        )
