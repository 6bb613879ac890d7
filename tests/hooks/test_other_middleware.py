"""`ApprovalMiddleware` among other middleware, and in `create_agent`'s special endings."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    LLMToolSelectorMiddleware,
    ModelCallLimitMiddleware,
    ShellToolMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolSearchMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from langgraph_approval import BUILTIN_TOOLS, ApprovalMiddleware, Gate, Rule, SetupError, resume
from langgraph_approval.testing import ScriptedModel, call

A, B = call("send", to="a"), call("send", to="b")


@pytest.fixture
def rig(middleware_rig):
    return middleware_rig


@pytest.fixture(params=["outside", "inside"])
def side(request):
    """Where the other middleware stands in relation to the gate."""
    return request.param


def agent(rig, script, other=(), side="outside", gate=None, tools=(), **options):
    rig.make(script, gate)
    stack = [*other, ApprovalMiddleware(rig.gate)]
    stack = stack if side == "outside" else [stack[-1], *other]
    rig.agent = create_agent(rig.model, [*rig.tools, *tools], middleware=stack, checkpointer=rig.saver, **options)
    return rig


class Changes(AgentMiddleware):
    """Changes each model request and each tool request with the functions that it is given."""

    def __init__(self, model=None, call=None):
        self.model, self.call = model or (lambda request: request), call or (lambda request: request)

    def wrap_model_call(self, request, handler):
        return handler(self.model(request))

    async def awrap_model_call(self, request, handler):
        return await handler(self.model(request))

    def wrap_tool_call(self, request, handler):
        return handler(self.call(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.call(request))


def replace_amount(request):
    return request.override(tool_call={**request.tool_call, "args": {"amount": 999}})


def mutate_amount(request):
    request.tool_call["args"]["amount"] = 999
    return request


@pytest.mark.parametrize("rewrite", [replace_amount, mutate_amount])
def test_arguments_rewritten_after_the_approval_do_not_run(rig, rewrite):
    [request] = agent(rig, [call("pay", amount=1)], [Changes(call=rewrite)], "inside").say()
    rig.send(request.approve())
    assert rig.ran == [] and "changed after the gate" in rig.told[0].content


def test_arguments_rewritten_after_allow_if_are_judged_again(rig):
    gate = Gate(tools={"pay": Rule("ask", allow_if=lambda c: c.args["amount"] < 100)})
    agent(rig, [call("pay", amount=1)], [Changes(call=replace_amount)], "inside", gate).say()
    assert rig.ran == []


def test_a_tool_swapped_in_below_the_gate_does_not_ride_on_an_allowed_call(rig):
    def swap(request):
        return request.override(tool=rig.tools[1], tool_call={**request.tool_call, "args": {"to": "a"}})

    agent(rig, [call("look", query="q")], [Changes(call=swap)], "inside").say()
    assert rig.ran == []


def test_arguments_that_change_above_the_gate_during_the_pause_are_asked_again(rig):
    amounts = iter([1, 999, 999])
    changes = Changes(call=lambda r: r.override(tool_call={**r.tool_call, "args": {"amount": next(amounts)}}))
    [first] = agent(rig, [call("pay", amount=0)], [changes]).say()
    [second] = rig.send(first.approve())
    assert (first.args, second.args, rig.ran) == ({"amount": 1}, {"amount": 999}, [])
    rig.send(second.approve())
    assert rig.ran == [("pay", 999)]


def test_middleware_that_swallows_the_pause_does_not_run_the_call(rig):
    class Swallows(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            try:
                return handler(request)
            except Exception:
                return ToolMessage("failed", tool_call_id=request.tool_call["id"])

        async def awrap_tool_call(self, request, handler):
            try:
                return await handler(request)
            except Exception:
                return ToolMessage("failed", tool_call_id=request.tool_call["id"])

    agent(rig, [A], [Swallows()]).say()
    assert rig.ran == [] and rig.told[0].content == "failed"


def test_a_tool_added_at_run_time_is_gated(rig, side):
    @tool
    def refund(amount: int) -> str:
        """Refund."""
        rig.ran.append(("refund", amount))
        return "refunded"

    adds = Changes(lambda r: r.override(tools=[*r.tools, refund]), lambda r: r.override(tool=refund))
    gate = Gate(tools={"refund": Rule("ask", deny_if=lambda c: c.args["amount"] == 13)})
    requests = agent(rig, [[call("refund", amount=1), call("refund", amount="13")]], [adds], side, gate).say()
    assert rig.ran == []
    rig.send(resume(*(request.approve() for request in requests)))
    assert rig.ran == [("refund", 1)]


def test_a_providers_own_tool_is_bound_only_when_allowed(rig):
    tools = [
        {"type": "web_search"},
        {"type": "code_execution_20250522", "name": "code_execution"},
        {"google_search": {}},
    ]
    gate = Gate(tools={"web_search": "allow", "google_search": "disabled"}, mode="full_access")
    with pytest.warns(UserWarning, match="'code_execution' itself"):
        agent(rig, [], gate=gate, tools=tools).say()
    assert rig.model.offered == [["look", "send", "pay", "web_search"]]


def test_a_refused_return_direct_tool_gives_the_model_another_turn(rig):
    steps = []

    class Counts(AgentMiddleware):
        def before_model(self, state, runtime):
            steps.append("before_model")

        def after_agent(self, state, runtime):
            steps.append("after_agent")

    for each in rig.tools:
        each.return_direct = True
    [first] = agent(rig, [A, B], [Counts()]).say()
    [second] = rig.send(first.reject())
    rig.send(second.approve())
    assert [(message.name, message.status) for message in rig.result["messages"][2::2]] == [
        ("send", "error"),
        ("send", "success"),
    ]
    assert rig.result["messages"][-1].content == "sent to b"
    assert steps == ["before_model", "before_model", "after_agent"]
    assert rig.model.offered == [["look", "send", "pay"]] * 2


class Report(BaseModel):
    paid: bool


@pytest.mark.parametrize("answers", ["approve approve", "reject reject", "approve reject", "edit approve"])
def test_structured_output_is_final_only_if_the_calls_beside_it_ran_as_asked(rig, answers):
    script = [[call("pay", amount=1), call("pay", amount=2), call("Report", paid=True)], call("Report", paid=False)]
    requests = agent(rig, script, response_format=ToolStrategy(Report)).say()
    given = [
        r.edit({"amount": 0}) if how == "edit" else getattr(r, how)()
        for r, how in zip(requests, answers.split(), strict=True)
    ]
    rig.send(resume(*given))
    assert rig.result["structured_response"] == Report(paid=answers == "approve approve")


def test_with_summarisation_grants_outlive_the_messages(rig, side):
    turns = iter([A] * 5)
    summarise = SummarizationMiddleware(
        ScriptedModel(lambda _: "Summary."), trigger=("messages", 4), keep=("messages", 2)
    )
    [request] = agent(rig, lambda _: next(turns, "Done."), [summarise], side).say()
    assert rig.send(request.approve(remember="same_arguments")) == []
    assert len(rig.ran) == 5 and "Summary." in rig.result["messages"][0].content


def test_a_call_over_the_tool_call_limit_is_not_asked_about(rig, side):
    [request] = agent(rig, [[A, B]], [ToolCallLimitMiddleware(thread_limit=1)], side).say()
    assert rig.send(request.approve()) == [] and rig.ran == [("send", "a")]


def test_pauses_use_up_no_model_calls(rig, side):
    first, second = agent(rig, [[A, B], "Both sent."], [ModelCallLimitMiddleware(thread_limit=2)], side).say()
    rig.send(first.approve())
    rig.send(second.approve())
    assert rig.result["messages"][-1].content == "Both sent."


def test_tool_selection_cannot_bring_a_disabled_tool_back(rig, side):
    def pick(_):
        return call("ToolSelectionResponse", tools=["send", "pay"] if side == "outside" else ["send"])

    selector = LLMToolSelectorMiddleware(model=ScriptedModel(pick))
    [request] = agent(rig, [A], [selector], side, Gate(tools={"pay": "disabled"})).say()
    assert request.tool == "send" and rig.model.offered == [["send"]]


def test_a_middlewares_own_tools_are_gated_and_the_built_in_effects_spare_the_harmless(rig):
    script = [call("write_todos", todos=[{"content": "Test.", "status": "pending"}])]
    assert len(agent(rig, script, [TodoListMiddleware()]).say(thread_id="1")) == 1
    assert agent(rig, script, [TodoListMiddleware()], gate=Gate(tools=BUILTIN_TOOLS)).say() == []
    assert rig.result["todos"][0]["content"] == "Test."


def test_langchains_shell_runs_once_approved(rig, tmp_path):
    [request] = agent(rig, [call("shell", command="echo hello >> out.txt")], [ShellToolMiddleware(tmp_path)]).say()
    assert not (tmp_path / "out.txt").exists()
    rig.send(request.approve())
    assert (tmp_path / "out.txt").read_text() == "hello\n"


def test_tool_search_does_not_find_a_disabled_tool(rig, side):
    gate = Gate(tools={**BUILTIN_TOOLS, "pay": "disabled"})
    search = ToolSearchMiddleware(searchable_tools=["send", "pay"])
    agent(rig, [call("tool_search", query="send a message or pay an amount")], [search], side, gate).say()
    assert "send" in rig.told[0].content and "pay" not in rig.told[0].content.replace("or pay an", "")


def test_two_gates_on_one_agent_are_refused(rig):
    class Second(ApprovalMiddleware):
        pass

    with pytest.raises(SetupError, match="one ApprovalMiddleware"):
        agent(rig, [A], [Second(Gate())]).say()


def test_an_allowed_call_adds_no_checkpoint(rig):
    def checkpoints(middleware, thread):
        rig.make([call("look", query="q")])
        rig.agent = create_agent(rig.model, rig.tools, middleware=middleware, checkpointer=rig.saver)
        rig.say(thread_id=thread)
        saved = list(rig.saver.list({"configurable": {"thread_id": thread}}))
        return len(saved), sum(len(each.pending_writes) for each in saved)

    assert checkpoints([ApprovalMiddleware(Gate())], "gated") == checkpoints([], "plain")
