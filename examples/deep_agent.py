"""A deepagents agent. Its subagents get no middleware of their own, and pass the gate all the same.

It needs `pip install deepagents`.
"""

from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import BUILTIN_TOOLS, ApprovalMiddleware, Gate, pending
from langgraph_approval.testing import ScriptedModel, call

# In the order in which the agent and its subagent take their turns.
replies = iter(
    [
        call("ls", path="/"),
        call("task", subagent_type="general-purpose", description="Write the notes."),
        call("write_file", file_path="/notes.txt", content="Ship on Monday."),
    ]
)
model = ScriptedModel(lambda messages: next(replies, "Done."))

gate = Gate(tools={**BUILTIN_TOOLS, "task": "allow"})  # `ls` is declared read-only, so it does not ask.
agent = create_deep_agent(model, middleware=[ApprovalMiddleware(gate)], checkpointer=InMemorySaver())

config = {"configurable": {"thread_id": "1"}}
[request] = pending(agent.invoke({"messages": [("user", "Take notes.")]}, config))
print(f"{request.agent} wants to run {request.tool}.")
print("Files:", list(agent.invoke(request.approve(), config)["files"]))
