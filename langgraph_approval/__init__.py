"""Put a person between a LangGraph agent and its risky tools."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from langgraph_approval.rules.call import Call as Call
from langgraph_approval.rules.condition import TextCondition as _TextCondition

if TYPE_CHECKING:
    from langgraph_approval.config.load import load_gate as load_gate
    from langgraph_approval.config.paths import within as within
    from langgraph_approval.config.shell import runs_only as runs_only
    from langgraph_approval.config.store import LedgerRules as LedgerRules, RuleFile as RuleFile
    from langgraph_approval.gate.errors import AlreadyDecided as AlreadyDecided, SetupError as SetupError
    from langgraph_approval.gate.host import (
        Grant as Grant,
        Request as Request,
        grants as grants,
        pending as pending,
        resume as resume,
    )
    from langgraph_approval.gate.state import (
        ApprovalFields as ApprovalFields,
        ApprovalState as ApprovalState,
        MessagesKey as MessagesKey,
    )
    from langgraph_approval.gate.tools import declare as declare
    from langgraph_approval.hooks.gate import Gate as Gate
    from langgraph_approval.hooks.middleware import ApprovalMiddleware as ApprovalMiddleware
    from langgraph_approval.hooks.node import ApprovalNode as ApprovalNode
    from langgraph_approval.inbox.inbox import Inbox as Inbox
    from langgraph_approval.ledger.errors import DecisionError as DecisionError, LedgerError as LedgerError
    from langgraph_approval.ledger.events import Event as Event
    from langgraph_approval.ledger.ledger import Ledger as Ledger
    from langgraph_approval.ledger.request import Approver as Approver
    from langgraph_approval.rules.builtin import BUILTIN_TOOLS as BUILTIN_TOOLS
    from langgraph_approval.rules.policy import Policy as Policy
    from langgraph_approval.rules.rule import Rule as Rule, Server as Server
    from langgraph_approval.rules.verdict import Verdict as Verdict
    from langgraph_approval.ui.terminal import run_in_terminal as run_in_terminal
else:
    # Names load on first use, so that extras stay optional and the commands start without importing LangChain.
    _CORE = {
        "gate.errors": "AlreadyDecided SetupError",
        "gate.host": "Grant Request grants pending resume",
        "gate.state": "ApprovalFields ApprovalState MessagesKey",
        "gate.tools": "declare",
        "hooks.gate": "Gate",
        "hooks.middleware": "ApprovalMiddleware",
        "hooks.node": "ApprovalNode",
        "ledger.errors": "DecisionError LedgerError",
        "ledger.events": "Event",
        "ledger.request": "Approver",
        "rules.builtin": "BUILTIN_TOOLS",
        "rules.call": "Call",
        "rules.policy": "Policy",
        "rules.rule": "Rule Server",
        "rules.verdict": "Verdict",
        "ui.terminal": "run_in_terminal",
    }
    _WITH_EXTRAS = {
        "config.load": "load_gate",
        "config.paths": "within",
        "config.shell": "runs_only",
        "config.store": "LedgerRules RuleFile",
        "inbox.inbox": "Inbox",
        "ledger.ledger": "Ledger",
    }
    _HOMES = {name: home for home, names in (_CORE | _WITH_EXTRAS).items() for name in names.split()}
    __all__ = " ".join(_CORE.values()).split()

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted(_HOMES)


def _compile_condition(source: str) -> Callable[[Call], object]:
    from langgraph_approval.config.cel import compile_condition

    return compile_condition(source)


_TextCondition.compile = _compile_condition
