"""A hand-built graph, with `ApprovalNode` in place of `ToolNode`."""

from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import tools_condition

from langgraph_approval import ApprovalNode, ApprovalState, Gate, pending, resume
from langgraph_approval.testing import ScriptedModel, call


@tool
def send_email(to: str) -> str:
    """Send the weekly report."""
    print(f"Sent to {to}.")
    return "Sent."


tools = [send_email]
gate = Gate(tools={"send_email": "ask"})
model = ScriptedModel([[call("send_email", to="ops@example.com"), call("send_email", to="all@example.com")]])


def think(state: ApprovalState) -> dict:
    return {"messages": [model.bind_tools(gate.visible(tools)).invoke(state["messages"])]}


builder = StateGraph(ApprovalState)
builder.add_node("model", think)
builder.add_node("tools", ApprovalNode(gate, tools))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
agent = builder.compile(checkpointer=InMemorySaver())

config = {"configurable": {"thread_id": "1"}}
first, second = pending(agent.invoke({"messages": [("user", "Send the report.")]}, config))
agent.invoke(resume(first.approve(), second.reject("Not to everyone.")), config)
