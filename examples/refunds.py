"""A refund agent whose large refunds need someone from finance. Follow it in two terminals, in one folder.

It needs `pip install '.[cli]' langgraph-checkpoint-sqlite`, and keeps its two databases in the current folder.

First terminal, as the support agent Ann:

    python examples/refunds.py

Second terminal, as Bob from finance:

    export APPROVAL_LEDGER=sqlite:///approvals.db
    langgraph-approval list
    langgraph-approval approve REQUEST_ID --as bob --role finance
    langgraph-approval audit
"""

import sqlite3
import time
import uuid

from langchain.agents import create_agent
from langchain.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_approval import ApprovalMiddleware, Gate, Inbox, Ledger, Policy, pending
from langgraph_approval.testing import ScriptedModel, call


@tool
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    print(f"Refunded {amount:g} on order {order}.", flush=True)
    return "Refunded."


ledger = Ledger("sqlite:///approvals.db")
large = Policy(name="large refunds", tools=["refund"], when=lambda call: call.args["amount"] > 100, role="finance")
gate = Gate(tools={"refund": "allow"}, policies=[large], ledger=ledger)

model = ScriptedModel([call("refund", order="A-17", amount=20), call("refund", order="B-42", amount=900)])
saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
agent = create_agent(model, [refund], middleware=[ApprovalMiddleware(gate)], checkpointer=saver)
inbox = Inbox(ledger, agent)

if __name__ == "__main__":
    config = {"configurable": {"thread_id": uuid.uuid4().hex, "approval_user": "ann"}}
    [request] = pending(agent.invoke({"messages": [("user", "Refund both orders.")]}, config))
    print(f"{request.message}\nRequest {request.id}", flush=True)
    while (state := agent.get_state(config)).tasks:
        inbox.sweep()  # Resumes the run once the request is decided or has expired.
        time.sleep(0.2)
    print(f"The model was told: {state.values['messages'][-2].text!r}")
