"""What is particular to `ApprovalNode` and to `gate.wrap`."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send

from langgraph_approval import (
    ApprovalFields,
    ApprovalMiddleware,
    ApprovalNode,
    ApprovalState,
    Gate,
    MessagesKey,
    Rule,
    SetupError,
    grants,
    pending,
    resume,
)
from langgraph_approval.testing import ScriptedModel, call
from tests.rig import Rig, make_tools

CONFIG = {"configurable": {"thread_id": "1"}}
TURN = [
    {**each, "id": str(i)}
    for i, each in enumerate([call("look", query="q"), call("send", to="a"), call("send", to="b")])
]


def graph(node, state=ApprovalState, key="messages", route=None, **options):
    builder = StateGraph(state)
    builder.add_node("model", lambda _: {key: [AIMessage("", tool_calls=TURN)]}).add_node("tools", node, **options)
    builder.add_edge(START, "model").add_conditional_edges("model", route or (lambda _: "tools"))
    return builder.add_edge("tools", END).compile(checkpointer=InMemorySaver())


def answer_all(agent, inputs, **how):
    """Approve `a` and reject `b`, one resume each, in whatever rounds they are asked."""
    result = agent.invoke(inputs, CONFIG)
    while requests := pending(result):
        request = requests[0]
        result = agent.invoke(request.approve(**how) if request.args == {"to": "a"} else request.reject(), CONFIG)
    return result


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    return make_tools(ran)


@pytest.fixture(params=["node", "wrapper"])
def make_node(request):
    def make(gate, tools, **options):
        return (
            ApprovalNode(gate, tools, **options) if request.param == "node" else ToolNode(gate.wrap(tools), **options)
        )

    return make


def test_a_pydantic_state_with_its_own_messages_key(make_node, tools, ran):
    class State(ApprovalFields):
        chat: MessagesKey

    agent = graph(make_node(Gate(), tools, messages_key="chat"), State, "chat")
    result = answer_all(agent, {"chat": []}, remember="tool")
    assert ran == [("look", "q"), ("send", "a")]
    assert [message.status for message in result["chat"][1:]] == ["success", "success", "error"]
    assert [grant.scope for grant in grants(result)] == ["tool"]


@pytest.mark.parametrize("each", [True, False], ids=["one Send for each", "one Send for all"])
def test_calls_that_come_by_send(make_node, tools, ran, each):
    def route(state):
        calls = state["messages"][-1].tool_calls
        return [Send("tools", [one]) for one in calls] if each else Send("tools", calls)

    agent = graph(make_node(Gate(), tools), route=route)
    assert [request.position for request in pending(agent.invoke({"messages": []}, CONFIG))] == [1, 2]
    answer_all(agent, None)
    assert ran == [("look", "q"), ("send", "a")]


def test_invoked_from_inside_a_node_of_your_own(make_node, tools, ran):
    node = make_node(Gate(), tools)
    answer_all(graph(lambda state: node.invoke(state)), {"messages": []})
    assert ran == [("look", "q"), ("send", "a")]


async def test_under_a_node_timeout(make_node, tools, ran):
    agent = graph(make_node(Gate(), tools), timeout=30)
    first, second = pending(await agent.ainvoke({"messages": []}, CONFIG))
    await agent.ainvoke(resume(first.approve(), second.reject()), CONFIG)
    assert ran == [("look", "q"), ("send", "a")]


def test_handle_tool_errors_handles_a_tools_error_once_and_not_the_gates(make_node, tools, ran):
    @tool
    def look(query: str) -> str:
        """Fail."""
        ran.append("look")
        raise RuntimeError("no index")

    agent = graph(make_node(Gate(tools={"look": "allow"}), [look, tools[1]], handle_tool_errors=True))
    result = answer_all(agent, {"messages": []})
    assert ran == ["look", ("send", "a")] and "no index" in result["messages"][1].content
    with pytest.raises(SetupError):
        agent.invoke({"messages": [], "approval_mode": "none"}, CONFIG)


def test_your_own_wrap_tool_call_runs_outside_the_gate(make_node, tools, ran):
    def shout(request, handler):
        args = {key: value.upper() for key, value in request.tool_call["args"].items()}
        return handler(request.override(tool_call={**request.tool_call, "args": args}))

    agent = graph(make_node(Gate(), tools, wrap_tool_call=shout))
    first, second = pending(agent.invoke({"messages": []}, CONFIG))
    agent.invoke(resume(first.approve(), second.reject()), CONFIG)
    assert first.args == {"to": "A"} and ran == [("look", "Q"), ("send", "A")]


def test_two_tools_with_one_name_are_refused(make_node, tools):
    with pytest.raises(SetupError, match="Two tools are named 'look'"):
        make_node(Gate(), tools + make_tools([]))


def test_the_node_keeps_the_result_of_a_call_whose_tool_was_removed_since():
    rig = Rig("node")
    send, pay = rig.make([[call("send", to="a"), call("pay", amount=1)]]).say()
    rig.send(send.approve())
    del rig.tools[1]
    rig.redeploy().send(pay.reject())
    assert rig.told[0].content == "sent to a"


def test_the_node_names_the_fix_for_a_state_without_its_keys(tools, ran):
    with pytest.raises(SetupError, match="ApprovalState"):
        graph(ApprovalNode(Gate(), tools), MessagesState).invoke({"messages": []}, CONFIG)
    assert ran == []


def test_a_state_with_only_some_keys_is_refused_rather_than_half_obeyed(make_node, tools):
    class State(MessagesState):
        approval_plan: bool

    with pytest.raises(SetupError, match="ApprovalState"):
        graph(make_node(Gate(), tools), State).invoke({"messages": [], "approval_plan": True}, CONFIG)


def test_the_wrapper_asks_every_time_in_a_state_without_the_keys():
    rig = Rig("wrapper").make([call("send", to="a")] * 2, Gate(mode="allow_same_arguments"), state=MessagesState)
    [first] = rig.say()
    assert first.remember == () and len(rig.send(first.approve())) == 1


def test_plan_mode_is_not_dropped_silently_by_a_state_without_the_keys(tools, ran):
    with pytest.raises(SetupError, match="ApprovalState"):
        graph(ToolNode(Gate().wrap(tools)), MessagesState).invoke({"messages": [], "approval_plan": True}, CONFIG)
    assert ran == []


def test_wrapped_tools_in_a_loop_of_your_own(tools, ran):
    by_name = {each.name: each for each in Gate().wrap(tools)}

    def run(state):
        return {"messages": [by_name[each["name"]].invoke(each) for each in state["messages"][-1].tool_calls]}

    result = answer_all(graph(run, MessagesState), {"messages": []})
    assert ran == [("look", "q"), ("send", "a")] and len(result["messages"]) == 4


def test_wrapped_tools_from_two_gates_share_a_node(tools, ran):
    agent = graph(ToolNode(Gate(default="allow").wrap(tools[:1]) + Gate().wrap(tools[1:])))
    answer_all(agent, {"messages": []})
    assert ran == [("look", "q"), ("send", "a")]


def test_wrapped_tools_in_the_functional_api(tools, ran):
    _, send, _ = Gate().wrap(tools)

    @entrypoint(checkpointer=InMemorySaver())
    def flow(_):
        return [
            future.result() for future in [task(lambda to: send.invoke({"to": to}), name="mail")(to) for to in "ab"]
        ]

    sent, refused = answer_all(flow, {})
    assert ran == [("send", "a")] and sent == "sent to a" and "rejected" in refused


@pytest.mark.parametrize("with_middleware", [False, True])
def test_wrapped_tools_in_create_agent_ask_once(tools, ran, with_middleware):
    middleware = [ApprovalMiddleware(Gate())] if with_middleware else []
    wrapped = Gate().wrap(Gate().wrap(tools))
    agent = create_agent(ScriptedModel([TURN]), wrapped, middleware=middleware, checkpointer=InMemorySaver())
    first, second = pending(agent.invoke({"messages": [("user", "Go.")]}, CONFIG))
    assert pending(agent.invoke(resume(first.approve(), second.reject()), CONFIG)) == []
    assert ran == [("look", "q"), ("send", "a")]


async def test_outside_a_graph_a_wrapped_tool_runs_only_if_allowed(tools, ran):
    look, send, pay = Gate(tools={"pay": Rule("allow", deny_if=lambda c: c.args["amount"] > 1)}).wrap(tools)
    assert (look.invoke("q"), await look.arun({"query": "r"})) == ("found q", "found r")
    assert "forbids" in pay.run({"amount": 2})
    with pytest.raises(SetupError, match="checkpointer"):
        send.run({"to": "a"})
    assert ran == [("look", "q"), ("look", "r")]


def test_a_handoff_to_the_parent_graph_works_beside_a_sibling(make_node, tools, ran):
    @tool
    def send(to: str) -> Command:
        """Hand the conversation over."""
        return Command(graph=Command.PARENT, goto="other")

    builder = StateGraph(MessagesState).add_node("other", lambda _: ran.append("other"))
    builder.add_node("first", graph(make_node(Gate(), [tools[0], send])).builder.compile()).add_edge(START, "first")
    answer_all(builder.compile(checkpointer=InMemorySaver()), {"messages": []})
    assert ran == [("look", "q"), "other"]
