"""Put a person between a LangGraph agent and its risky tools."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from langgraph_approval.gate.errors import AlreadyDecided, SetupError
from langgraph_approval.gate.host import Grant, Request, grants, pending, resume
from langgraph_approval.gate.state import ApprovalFields, ApprovalState, MessagesKey
from langgraph_approval.gate.tools import declare
from langgraph_approval.hooks.gate import Gate
from langgraph_approval.hooks.middleware import ApprovalMiddleware
from langgraph_approval.hooks.node import ApprovalNode
from langgraph_approval.ledger.errors import DecisionError, LedgerError
from langgraph_approval.ledger.events import Event
from langgraph_approval.ledger.request import Approver
from langgraph_approval.rules.builtin import BUILTIN_TOOLS
from langgraph_approval.rules.call import Call
from langgraph_approval.rules.condition import TextCondition
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Rule, Server
from langgraph_approval.rules.verdict import Verdict
from langgraph_approval.ui.terminal import run_in_terminal

if TYPE_CHECKING:
    from langgraph_approval.inbox.inbox import Inbox as Inbox
    from langgraph_approval.ledger.ledger import Ledger as Ledger

__all__ = [
    "BUILTIN_TOOLS",
    "AlreadyDecided",
    "ApprovalFields",
    "ApprovalMiddleware",
    "ApprovalNode",
    "ApprovalState",
    "Approver",
    "Call",
    "DecisionError",
    "Event",
    "Gate",
    "Grant",
    "LedgerError",
    "MessagesKey",
    "Policy",
    "Request",
    "Rule",
    "Server",
    "SetupError",
    "Verdict",
    "declare",
    "grants",
    "pending",
    "resume",
    "run_in_terminal",
]

# These need an extra, so they load on first use and stay out of `import *`.
_ON_DEMAND = {
    "Inbox": "inbox.inbox",
    "Ledger": "ledger.ledger",
    "LedgerRules": "config.store",
    "RuleFile": "config.store",
    "load_gate": "config.load",
    "runs_only": "config.shell",
    "within": "config.paths",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)


def _compile_condition(source: str) -> Callable[[Call], object]:
    compiled: Callable[[Call], object] = import_module(f"{__name__}.config.cel").compile_condition(source)
    return compiled


TextCondition.compile = _compile_condition
