"""States, conditions, modes and limits, as an agent meets them."""

import pytest
from langchain_core.tools import StructuredTool, tool
from langgraph.types import Command

from langgraph_approval import Gate, Rule, SetupError
from langgraph_approval.testing import call


def test_an_allowed_call_runs_without_a_pause(rig):
    assert rig.make([call("send", to="a")], Gate(tools={"s*": "allow"})).say() == []
    assert rig.ran == [("send", "a")]


def test_a_disabled_tool_is_never_bound_and_is_refused_if_called(rig):
    assert rig.make([call("pay", amount=1)], Gate(tools={"pay": "disabled"}, mode="full_access")).say() == []
    assert rig.model.offered == [["look", "send"]] * 2
    assert rig.ran == [] and rig.told[0].status == "error"


def test_plan_mode_leaves_only_read_only_tools_until_it_is_switched_off(rig):
    turn = [call("look", query="q"), call("send", to="a")]
    rig.make([turn, "Planned.", "Still planning.", turn], Gate(default="allow")).say(state={"approval_plan": True})
    rig.say()
    assert rig.model.offered == [["look"]] * 3 and rig.ran == [("look", "q")]
    rig.say(state={"approval_plan": False})
    assert ("send", "a") in rig.ran


def test_the_mode_lasts_for_the_thread_across_chat_only_turns(rig):
    rig.make(["Hello.", call("send", to="a")]).say(state={"approval_mode": "full_access"})
    assert rig.redeploy().say() == []
    assert rig.ran == [("send", "a")]


def test_the_mode_can_be_set_again_and_again_during_one_pause(rig):
    [request] = rig.make([call("send", to="a"), call("send", to="b")]).say()
    for mode in ("full_access", "allow_same_arguments", "always_ask"):
        rig.send(Command(update={"approval_mode": mode}))
    assert [each.args for each in rig.send(request.approve())] == [{"to": "b"}]


def test_deny_if_binds_full_access_and_sees_the_arguments_as_the_tool_would(rig):
    gate = Gate(tools={"pay": Rule("ask", deny_if=lambda c: c.args["amount"] == 13)}, mode="full_access")
    rig.make([[call("pay", amount="13"), call("pay", amount="14"), call("pay", amount="nan")]], gate).say()
    assert rig.ran == [("pay", 14)]
    assert "deny_if" in rig.told[0].content and "NaN" in rig.told[2].content


def test_conditions_see_the_user_and_the_agent(quick_rig):
    gate = Gate(tools={"send": Rule("ask", allow_if=lambda c: (c.user, c.agent) == ("ann", "mail"))}, agent="mail")
    quick_rig.make([call("send", to="a")], gate)
    assert len(quick_rig.say(approval_user="bob", thread_id="1")) == 1
    assert quick_rig.say(approval_user="ann", thread_id="2") == []


def test_an_unattended_run_refuses_what_it_would_ask(rig):
    assert rig.make([[call("send", to="a"), call("look", query="q")]]).say(approval_unattended=True) == []
    assert rig.ran == [("look", "q")] and "unattended" in rig.told[0].content


def test_arguments_that_fail_the_schema_go_back_to_the_model_unasked(rig):
    assert rig.make([call("pay", amount="lots")]).say() == []
    assert rig.ran == [] and "amount" in rig.told[0].content


def test_a_json_schema_tool_is_checked_too(quick_rig):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}
    count = StructuredTool(
        name="count", description="Count.", args_schema=schema, func=lambda n: quick_rig.ran.append(n)
    )
    [request] = quick_rig.make([[call("count", n=9), call("count", n=1)]], tools=[count]).say()
    [again] = quick_rig.send(request.edit({"n": "2"}))
    assert "integer" in again.notice
    quick_rig.send(request.edit({"n": 2}))
    assert quick_rig.ran == [2] and "maximum" in quick_rig.told[0].content


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "hint"),
    [(lambda: nested(70), "levels deep"), (lambda: "x" * 32_000_001, "characters")],
    ids=["deep", "long"],
)
def test_oversized_arguments_are_refused_with_a_message(middleware_rig, make, hint):
    rig = middleware_rig
    assert rig.make([call("send", to=make())]).say() == []
    assert rig.ran == [] and hint in rig.told[0].content


def test_a_five_megabyte_file_write_is_within_the_limits(quick_rig, tmp_path):
    @tool
    def write(text: str) -> str:
        """Write the file."""
        return str((tmp_path / "big").write_text(text))

    [request] = quick_rig.make([call("write", text="x" * 5_000_000)], tools=[write]).say()
    quick_rig.send(request.approve())
    assert (tmp_path / "big").stat().st_size == 5_000_000


@pytest.mark.parametrize(
    ("state", "config", "hint"),
    [
        ({"approval_mode": "full_access"}, {}, "Not on production."),
        ({"approval_mode": "full_acess"}, {}, "Did you mean 'full_access'"),
        ({"approval_plan": "no"}, {}, "True or False"),
        ({}, {"approval_mode": "always_ask"}, "graph's input"),
        ({}, {"approval_plan": True}, "graph's input"),
        ({}, {"approval_unatended": True}, "Did you mean 'approval_unattended'"),
    ],
)
def test_a_mistaken_setting_fails_before_anything_runs_and_names_the_fix(quick_rig, state, config, hint):
    quick_rig.make([call("look", query="q")], Gate(modes={"full_access": "Not on production."}))
    with pytest.raises(SetupError, match=hint):
        quick_rig.say(state=state, **config)
    assert quick_rig.ran == []


def test_a_missing_checkpointer_fails_before_anything_runs(quick_rig):
    quick_rig.saver = None
    with pytest.raises(SetupError, match="checkpointer="):
        quick_rig.make([[call("look", query="q"), call("send", to="a")]]).say()
    assert quick_rig.ran == []


def test_an_unattended_run_needs_no_checkpointer(quick_rig):
    quick_rig.saver = None
    quick_rig.make([[call("look", query="q"), call("send", to="a")]]).say(approval_unattended=True)
    assert quick_rig.ran == [("look", "q")]


def test_a_misspelt_tool_fails_before_anything_runs(quick_rig):
    with pytest.raises(SetupError, match="Did you mean 'send'"):
        quick_rig.make([call("send", to="a")], Gate(tools={"sned": "disabled"}, default="allow")).say()
    assert quick_rig.ran == []
