"""A gate from a rule file, or from rules in the ledger."""

import os
from typing import TYPE_CHECKING, Any

from langgraph_approval.config.document import Agent
from langgraph_approval.config.live import Follower
from langgraph_approval.config.store import LedgerRules, RuleFile, RuleStore
from langgraph_approval.hooks.gate import Gate

if TYPE_CHECKING:
    from langgraph_approval.ledger.ledger import Ledger


def load_gate(
    path: str | os.PathLike[str] | RuleStore,
    agent: str | None = None,
    *,
    ledger: "Ledger | None" = None,
    **gate_options: Any,
) -> Gate:
    """A gate that follows these rules while it runs. A broken edit is logged, and the last good rules stay in force.

    Args:
        path: A YAML or JSON file, or a store such as `LedgerRules(ledger)`.
        agent: Whose rules to take. It is required if the rules list `agents`.
        ledger: As for `Gate`. Left out, it is the ledger that holds the rules, if one does.
        gate_options: `on_event`, `idless_clients`, and `channels` to add to the file's.
    """
    if clash := sorted(gate_options.keys() & Agent.model_fields.keys()):
        raise TypeError(f"{clash[0]}= belongs in the rule file, which would replace it. Write it there.")
    store = path if isinstance(path, RuleStore) else RuleFile(path)
    if ledger is None and isinstance(store, LedgerRules):
        ledger = store.ledger
    gate = Gate(agent=agent, ledger=ledger, **gate_options)
    gate.source = Follower(store, gate)
    gate.rules = gate.source()
    return gate
