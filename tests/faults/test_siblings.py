"""Faults between the calls of one turn that the long soaks found."""

import asyncio
import time

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from langgraph_approval import ApprovalNode, ApprovalState, Gate, grants, pending, resume
from langgraph_approval.testing import call
from tests.rig import make_tools


def test_a_call_that_clears_ended_grants_spares_the_one_that_its_sibling_renews(rig):
    rig.make([call("pay", amount=1), "Done.", [call("pay", amount=2), call("send", to="a")]])
    [request] = rig.say(state={"approval_mode": "allow_same_arguments"})
    rig.send(request.approve(remember="tool"))
    requests = rig.say(state={"approval_mode": "always_ask"})
    rig.send(resume(*(request.approve(remember="tool") for request in requests)))
    assert sorted(grant.tool for grant in grants(rig.snapshot)) == ["pay", "send"]


async def test_a_call_is_still_shown_with_its_sibling_after_the_whole_process_stalled():
    async def stall(request, handler):
        if request.tool_call["id"] == "late":
            await asyncio.sleep(0.05)
            time.sleep(1.1)  # noqa: ASYNC251
            await asyncio.sleep(0.1)
        return await handler(request)

    node = ApprovalNode(Gate(), make_tools([]), awrap_tool_call=stall)
    graph = StateGraph(ApprovalState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
    message = AIMessage("", tool_calls=[{**call("send", to=name), "id": name} for name in ("early", "late")])
    result = await graph.ainvoke({"messages": [message]}, {"configurable": {"thread_id": "1"}})
    assert [request.args["to"] for request in pending(result)] == ["early", "late"]
