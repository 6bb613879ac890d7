"""Delegating is no way around the gate (P8)."""

import logging

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from langgraph_approval import (
    BUILTIN_TOOLS,
    ApprovalMiddleware,
    ApprovalState,
    Gate,
    Rule,
    SetupError,
    grants,
    pending,
    resume,
)
from langgraph_approval.testing import ScriptedModel, call
from tests.rig import WAYS, assert_valid_history, build

SAME = {"approval_mode": "allow_same_arguments"}
A, B = call("send", to="a"), call("send", to="b")


def as_tool(name, agent):
    def run(job: str = "") -> str:
        return agent.invoke({"messages": [("user", job)]})["messages"][-1].text

    async def arun(job: str = "") -> str:
        return (await agent.ainvoke({"messages": [("user", job)]}))["messages"][-1].text

    return StructuredTool.from_function(run, arun, name=name, description="Hand a job to a subagent.")


def plain_graph(model, tools, name):
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile().with_config(metadata={"lc_agent_name": name})


def ungated(model, tools, name):
    return create_agent(model, tools, name=name)


@pytest.fixture(params=[ungated, plain_graph])
def subagent(request):
    """Builds a tool that runs a subagent with no gate of its own."""

    def make(name, script, tools):
        model = ScriptedModel(script)
        made = as_tool(name, request.param(model, tools, name))
        make.models[name] = model
        return made

    make.models = {}
    return make


def delegating(**options):
    return Gate(tools={"helper*": "allow", **options.pop("tools", {})}, **options)


def test_a_subagents_calls_each_get_their_own_prompt_and_answer(quick_rig, subagent, caplog):
    rig = quick_rig
    helper = subagent("helper", [[A, call("look", query="q"), call("send", to="secret-b")]], rig.tools)
    with caplog.at_level(logging.INFO):
        first, second = rig.make([call("helper")], delegating(), [helper]).say()
    assert (first.agent, first.decisions) == ("helper", ("approve", "reject"))
    assert "secret-b" not in caplog.text
    assert rig.send(first.approve()) == [second]
    assert rig.send(second.reject("Not b.")) == []
    assert rig.ran == [("look", "q"), ("send", "a")]
    told = subagent.models["helper"].seen[-1]
    assert_valid_history(told)
    assert "sent to a" in told[2].content and "Not b." in told[4].content


def test_two_levels_deep_and_in_parallel(quick_rig, subagent):
    rig = quick_rig
    inner = [subagent(f"helper_{to}", [call("send", to=to)], rig.tools) for to in "ab"]
    middle = subagent("helper_mid", [[call("helper_a"), call("helper_b")]], inner)
    side = subagent("helper_side", [call("send", to="c")], rig.tools)
    a, b, c = rig.make([[call("helper_mid"), call("helper_side")]], delegating(), [middle, side]).say()
    assert [request.agent for request in (a, b, c)] == ["helper_a", "helper_b", "helper_side"]
    assert rig.send(b.approve()) == [a, c]
    assert rig.send(b.approve()) == [a, c]
    assert rig.send(resume(a.reject(), c.approve())) == []
    assert rig.ran == [("send", "b"), ("send", "c")]


def test_disabled_deny_if_and_plan_mode_bind_a_subagent(quick_rig, subagent):
    rig = quick_rig
    helper = subagent("helper", [[A, call("pay", amount="13"), call("pay", amount=1)]], rig.tools)
    rules = {"send": "disabled", "pay": Rule("allow", deny_if=lambda c: c.args["amount"] == 13)}
    rig.make([call("helper")], delegating(tools=rules | {"helper": Rule(effect="read")}), [helper])
    assert rig.say(thread_id="plan", state={"approval_plan": True}) == [] and rig.ran == []
    assert rig.say() == [] and rig.ran == [("pay", 1)]


def test_an_approved_delegation_is_asked_once_however_often_it_restarts(quick_rig, subagent):
    rig = quick_rig
    [request] = rig.make([call("helper")], tools=[subagent("helper", [A, B], rig.tools)]).say()
    asked = []
    while request:
        asked.append(request.tool)
        [request] = rig.send(request.approve()) or [None]
    assert asked == ["helper", "send", "send"] and rig.ran == [("send", "a"), ("send", "b")]


def test_grants_pass_between_an_agent_and_its_subagent(quick_rig, subagent):
    rig = quick_rig
    helper = subagent("helper", [A, B, call("pay", amount=1), B], rig.tools)
    [request] = rig.make([A, call("helper"), B], delegating(), [helper]).say(state=SAME)
    [b] = rig.send(request.approve())
    [pay] = rig.send(b.approve())
    assert rig.send(pay.reject()) == []
    assert [to for _, to in rig.ran] == list("aabbb") and len(grants(rig.result)) == 2


def test_an_idless_approval_does_not_linger_in_the_parent(quick_rig, subagent):
    rig = quick_rig
    helper = subagent("helper", [A, B, call("send", to="c")], rig.tools)
    rig.make([call("helper")], delegating(idless_clients=True), [helper]).say()
    [b] = rig.send(Command(resume={"type": "approve"}))
    assert rig.send(None) == [b]
    [c] = rig.send(b.reject())
    assert rig.send(None) == [c]
    assert rig.ran == [("send", "a")]


@pytest.mark.parametrize("inner_way", WAYS)
def test_a_subagent_with_its_own_gate_passes_both_with_one_prompt(quick_rig, inner_way):
    rig, model = quick_rig, ScriptedModel([[A, call("look", query="q")], call("send", to="c")])
    own = Gate(tools={"send": "ask", "look": "ask"}, agent="helper")
    helper = as_tool("helper", build(inner_way, own, model, rig.tools, None))
    send, look = rig.make([call("helper")], delegating(tools={"pay": "disabled"}), [helper]).say()
    assert (send.agent, model.offered[0]) == ("helper", ["look", "send"])
    [last] = rig.send(resume(send.edit({"to": "b"}, remember="same_arguments"), look.reject()))
    assert last.args == {"to": "c"} and rig.ran == [("send", "b")]


def test_a_lax_gate_on_the_subagent_does_not_lift_the_parents(quick_rig):
    rig = quick_rig
    lax = build("middleware", Gate(default="allow", mode="full_access"), ScriptedModel([A]), rig.tools, None)
    assert len(rig.make([call("helper")], delegating(), [as_tool("helper", lax)]).say()) == 1
    assert rig.ran == []


def test_a_gated_subgraph_as_a_node_pauses_its_parent(quick_rig):
    rig = quick_rig.make([])
    builder = StateGraph(MessagesState)
    for name in "ab":
        builder.add_node(name, build(rig.way, Gate(), ScriptedModel([call("send", to=name)]), rig.tools, None))
        builder.add_edge(START, name)
    rig.agent = builder.compile(checkpointer=rig.saver)
    requests = {request.args["to"]: request for request in rig.say()}
    assert rig.send(requests["b"].approve()) == [requests["a"]]
    assert rig.send(requests["a"].reject()) == [] and rig.ran == [("send", "b")]


def test_a_tools_own_helpers_pass_the_gate_only_if_a_rule_names_them(quick_rig):
    rig = quick_rig
    _, send, pay = rig.tools

    @tool
    def settle() -> str:
        """Tell them, then pay."""
        return pay.invoke({"amount": 1}) + send.invoke({"to": "a"})

    [request] = rig.make([call("settle")], Gate(tools={"settle": "allow", "pay": "ask"}), [settle]).say()
    assert (request.tool, rig.ran) == ("pay", [])
    assert rig.send(request.approve()) == []
    assert rig.ran == [("pay", 1), ("send", "a")]


def test_a_second_helper_is_refused_before_anyone_approves_it_in_vain(quick_rig):
    rig, send = quick_rig, quick_rig.tools[1]

    @tool
    def tell_all() -> str:
        """Tell both."""
        return " ".join(send.invoke({"to": to}) for to in "ab")

    gate = Gate(tools={"tell_all": "allow", "send": "ask"})
    [request] = rig.make([call("tell_all")], gate, [tell_all]).say()
    assert rig.send(request.approve()) == [] and rig.ran == [("send", "a")]
    assert "stopped partway" in rig.told[0].content and "gate.wrap()" in rig.told[0].content

    [send] = gate.wrap([send])
    [first] = rig.say(thread_id="wrapped")
    [second] = rig.send(first.approve(), thread_id="wrapped")
    rig.send(second.approve(), thread_id="wrapped")
    assert rig.told[0].content == "sent to a sent to b" and len(rig.ran) == 3


def test_a_subagent_in_a_thread_of_its_own_cannot_swallow_a_request(quick_rig):
    inner = create_agent(ScriptedModel([A]), quick_rig.tools, checkpointer=InMemorySaver())
    helper = as_tool("helper", inner.with_config(configurable={"thread_id": "its own"}))
    with pytest.raises(SetupError, match="without a thread_id"):
        quick_rig.make([call("helper")], delegating(), [helper]).say()
    assert quick_rig.ran == []


def as_a_node(rig, script):
    inner = build(rig.way, Gate(), ScriptedModel(script), rig.make([]).tools, None)
    rig.agent = StateGraph(ApprovalState).add_node("agent", inner).add_edge(START, "agent").compile(rig.saver)
    return rig


def test_settings_changed_during_a_subgraphs_pause_apply_and_stay(rig):
    [request] = as_a_node(rig, [A]).say(state=SAME | {"approval_plan": False})
    rig.send(resume(request.approve(), update={"approval_plan": True, "approval_mode": "always_ask"}))
    values = rig.snapshot.values
    assert (rig.ran, values["approval_plan"], values["approval_mode"]) == ([], True, "always_ask")


def test_a_subgraphs_grants_last_for_the_thread_and_end_with_the_mode(rig):
    [request] = as_a_node(rig, [A, "Sent.", A, "Sent.", A]).say(state=SAME)
    rig.send(request.approve())
    assert rig.say() == []
    rig.send(Command(update={"approval_mode": "always_ask"}))
    assert len(rig.say(state=SAME)) == 1 and len(rig.ran) == 2


def by_job(scripts):
    """One model for an agent and its subagents, which tells them apart by their first message."""

    def reply(messages):
        script = scripts[next(message.text for message in messages if message.type == "human")]
        turn = sum(message.type == "ai" for message in messages)
        return script[turn] if turn < len(script) else "Done."

    return ScriptedModel(reply)


def task(kind, job):
    return call("task", subagent_type=kind, description=job)


def deep(rig, scripts, gate=None):
    rig.make([])
    rig.model = model = by_job(scripts)
    subagents = [
        {"name": "declared", "description": "Declared.", "system_prompt": "Work.", "tools": rig.tools},
        {"name": "compiled", "description": "Compiled.", "runnable": create_agent(model, rig.tools)},
        {"name": "gated", "description": "Gated.", "runnable": build("node", Gate(), model, rig.tools, None)},
    ]
    middleware = [ApprovalMiddleware(gate or Gate(tools={**BUILTIN_TOOLS, "task": "allow"}))]
    rig.agent = create_deep_agent(model, rig.tools, subagents=subagents, middleware=middleware, checkpointer=rig.saver)
    return rig


def test_every_kind_of_deepagents_subagent_is_gated_and_named(middleware_rig):
    kinds = ["general-purpose", "declared", "compiled", "gated"]
    scripts = {kind: [call("send", to=kind)] for kind in kinds}
    rig = deep(middleware_rig, {"Go.": [[task(kind, kind) for kind in kinds]], **scripts})
    requests = rig.say()
    assert [request.agent for request in requests] == kinds and rig.ran == []
    rig.send(resume(*(r.reject() if r.agent == "declared" else r.approve() for r in requests)))
    assert sorted(to for _, to in rig.ran) == ["compiled", "gated", "general-purpose"]


def test_deepagents_built_in_reads_run_and_its_writes_ask(middleware_rig):
    write = call("write_file", file_path="/notes.txt", content="hello")
    rig = deep(middleware_rig, {"Go.": [call("ls", path="/"), task("general-purpose", "job")], "job": [write]})
    [request] = rig.say(state=SAME)
    assert request.tool == "write_file" and not rig.result.get("files")
    rig.send(request.approve())
    assert list(rig.result["files"]) == ["/notes.txt"] and len(grants(rig.result)) == 1


def test_a_subagents_old_copy_of_the_mode_does_not_undo_the_users_choice(middleware_rig):
    rig = deep(middleware_rig, {"Go.": [task("gated", "job")], "job": [A]})
    [request] = rig.say(state=SAME)
    rig.send(resume(request.approve(), update={"approval_mode": "always_ask"}))
    assert rig.snapshot.values["approval_mode"] == "always_ask" and pending(rig.snapshot) == []
