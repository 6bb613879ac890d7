"""Wrapped tools carry their gate into a graph that knows nothing of it."""

from langchain.agents import create_agent
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import Gate, Rule, pending
from langgraph_approval.testing import ScriptedModel, call


@tool
def refund(amount: float) -> str:
    """Refund a customer."""
    print(f"Refunded {amount:g}.")
    return "Refunded."


gate = Gate(tools={"refund": Rule("ask", allow_if=lambda call: 0 < call.args["amount"] < 100)})
tools = gate.wrap([refund])  # They work in a ToolNode too, or in a loop of your own.

model = ScriptedModel([call("refund", amount=20), call("refund", amount=900)])
agent = create_agent(model, tools, checkpointer=InMemorySaver())

config = {"configurable": {"thread_id": "1"}}
[request] = pending(agent.invoke({"messages": [("user", "Refund both orders.")]}, config))
print(request.reason)
agent.invoke(request.edit({"amount": 450}), config)
