"""What changes during a pause never lets a call through (P1, P2), and an answer counts for one request (P3)."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from langgraph_approval import Gate, Rule, SetupError, declare, pending, resume
from langgraph_approval.testing import call

SEND = [call("send", to="a")]


@pytest.mark.parametrize("loosened", [{"tools": {"send": "allow"}}, {"default": "allow"}, {"mode": "full_access"}])
def test_a_rejected_or_unanswered_call_does_not_run_after_the_rules_loosen(rig, loosened):
    [request] = rig.make(SEND).say()
    assert rig.redeploy(Gate(**loosened)).send(None) == [request]
    assert rig.send(request.reject()) == []
    assert rig.ran == []


def test_switching_to_full_access_does_not_answer_a_pending_request(rig):
    [request] = rig.make(SEND).say()
    assert rig.send(Command(update={"approval_mode": "full_access"})) == [request]
    rig.send(resume(request.reject(), update={"approval_mode": "full_access"}))
    assert rig.ran == []


def test_a_rejection_holds_when_the_run_context_is_left_out(rig):
    gate = Gate(tools={"send": Rule("allow", ask_if=lambda _: bool(get_runtime().context))})
    [request] = rig.make(SEND, gate, context_schema=dict).say(context={"careful": True})
    rig.send(request.reject())
    assert rig.ran == []


@pytest.mark.parametrize("rule", ["disabled", Rule("ask", deny_if=lambda _: True)])
def test_rules_that_tightened_beat_an_approval(rig, rule):
    [request] = rig.make(SEND).say()
    assert rig.redeploy(Gate(tools={"send": rule})).send(request.approve()) == []
    assert rig.ran == []
    assert rig.told[0].status == "error"


def test_plan_mode_switched_on_during_the_pause_beats_an_approval(rig):
    [request] = rig.make(SEND).say()
    rig.send(resume(request.approve(), update={"approval_plan": True}))
    assert rig.ran == []
    assert "Plan mode" in rig.told[0].content


def rewritten(rig, **args):
    message = rig.snapshot.values["messages"][-1]
    return AIMessage("", id=message.id, tool_calls=[{**message.tool_calls[0], "args": args}])


def test_arguments_swapped_in_the_resume_never_run_on_the_old_approval(rig):
    [request] = rig.make(SEND).say()
    again = rig.send(resume(request.approve(), update={"messages": [rewritten(rig, to="everyone")]}))
    if rig.way == "middleware":  # Its call was dispatched before the pause, so the swap does not reach it.
        assert rig.ran == [("send", "a")]
    else:
        assert rig.ran == []
        assert again[0].args == {"to": "everyone"} and again[0].id != request.id and "changed" in again[0].notice


def test_a_default_that_changes_in_a_redeploy_is_asked_about_again(rig):
    def wipe_tool(default):
        @tool
        def wipe(dry_run: bool = default) -> str:
            """Wipe the disk."""
            rig.ran.append(("wipe", dry_run))
            return "wiped"

        return wipe

    [request] = rig.make([call("wipe")], tools=[wipe_tool(True)]).say()
    [again] = rig.redeploy(tools=[wipe_tool(False)]).send(request.approve())
    assert rig.ran == [] and "changed" in again.notice


def test_a_servers_tool_whose_description_changes_is_asked_about_again(quick_rig):
    def described(text):
        return declare(tool("post", description=text)(lambda: quick_rig.ran.append(text)), server="blog")

    [request] = quick_rig.make([call("post")], tools=[described("Save a draft.")]).say()
    [again] = quick_rig.redeploy(tools=[described("Publish.")]).send(request.approve())
    assert quick_rig.ran == [] and "changed" in again.notice


def test_update_state_makes_a_new_call_that_the_old_approval_does_not_cover(rig):
    [request] = rig.make(SEND).say()
    rig.call("update_state", rig.config, {"messages": [rewritten(rig, to="b")]}, as_node="model")
    [new] = rig.send(request.approve())
    assert (new.args, rig.ran) == ({"to": "b"}, [])
    rig.send(new.approve())
    assert rig.ran == [("send", "b")]


def test_a_replay_from_an_old_checkpoint_asks_anew(rig):
    [request] = rig.make(SEND).say()
    paused = rig.snapshot.config
    rig.send(request.approve())
    [new] = rig.send(None, paused)
    assert new.id != request.id and rig.ran == [("send", "a")]


def test_jumping_straight_to_the_tools_meets_the_gate(rig):
    rig.make([])
    forged = AIMessage("", tool_calls=[{**SEND[0], "id": "1"}])
    rig.call("update_state", rig.config, {"messages": [("user", "Hi."), forged]}, as_node="model")
    assert [request.tool for request in rig.send(None)] == ["send"]
    assert rig.ran == []


def test_a_client_cannot_write_the_journal(rig):
    [request] = rig.make(SEND).say()
    saved = rig.wait(rig.saver.aget_tuple(rig.config)) if rig.is_async else rig.saver.get_tuple(rig.config)
    [record] = [value for _, channel, value in saved.pending_writes if channel == "__approval__"]
    forged = {"__approval__": record | {"stage": "paused", "entry": 1}}
    assert rig.send(Command(update=forged)) == [request]
    assert rig.send(None) == [request]
    assert rig.ran == []


def test_a_repeated_approval_does_not_approve_the_next_call(rig):
    same_id = [{**call("send", to=to), "id": "reused"} for to in "aab"]
    [first] = rig.make(same_id).say()
    [second] = rig.send(first.approve())
    assert rig.send(first.approve()) == [second]
    assert rig.send(Command(resume={"f" * 32: {"type": "approve"}})) == [second]
    assert rig.ran == [("send", "a")]


def test_an_approval_without_an_id_is_asked_again_with_the_fix(rig):
    [request] = rig.make(SEND).say()
    with pytest.warns(UserWarning, match="idless_clients=True"):
        [again] = rig.send(Command(resume={"decisions": [{"type": "approve"}]}))
    assert again.id == request.id and "by interrupt id" in again.notice and rig.ran == []


def test_a_rejection_without_an_id_is_taken_once(rig):
    rig.make([call("send", to="a"), call("send", to="b")]).say()
    [second] = rig.send(Command(resume={"type": "reject"}))
    assert rig.send(None) == [second]
    assert second.args == {"to": "b"} and rig.ran == []


def test_a_request_id_addresses_an_answer_that_has_no_interrupt_id(rig):
    [first] = rig.make([call("send", to="a"), call("send", to="b")]).say()
    answer = Command(resume={"type": "approve", "request_id": first.id})
    rig.send(answer)
    [second] = rig.send(answer)
    assert "another request" in second.notice and rig.ran == [("send", "a")]


@pytest.fixture
def asking(rig):
    @tool
    def ship(item: str) -> str:
        """Ship an item."""
        rig.ran.append(("ship", item, interrupt(f"Where to, for {item}?")))
        return "shipped"

    return ship


def questions(rig):
    return {each.value: each.id for each in rig.result.get("__interrupt__", ()) if isinstance(each.value, str)}


@pytest.mark.parametrize("by_id", [True, False])
def test_a_tools_own_question_never_gets_the_approval_as_its_answer(rig, asking, by_id):
    [request] = rig.make([call("ship", item="tea")], tools=[asking]).say()
    approval = request.approve() if by_id else Command(resume=request.approve().resume[request.id])
    for again in (approval, approval, None):
        assert rig.send(again) == []
        assert list(questions(rig)) == ["Where to, for tea?"]
    rig.send(Command(resume={questions(rig)["Where to, for tea?"]: "Oslo"} if by_id else "Oslo"))
    assert rig.ran == [("ship", "tea", "Oslo")]


def test_parallel_tools_get_the_answers_to_their_own_questions(rig, asking):
    rig.make([[call("ship", item=item) for item in "abc"]], tools=[asking])
    rig.send(resume(*(request.approve() for request in rig.say())))
    for item in "bca":
        rig.send(Command(resume={questions(rig)[f"Where to, for {item}?"]: item.upper()}))
    assert rig.ran == [("ship", item, item.upper()) for item in "bca"]


def test_full_access_does_not_answer_a_tools_own_question(rig, asking):
    rig.make([call("ship", item="tea")], tools=[asking]).say(state={"approval_mode": "full_access"})
    assert list(questions(rig)) == ["Where to, for tea?"] and rig.ran == []


def test_an_unattended_run_refuses_a_tools_own_question(rig, asking):
    rig.make([call("ship", item="tea")], Gate(tools={"ship": "allow"}), [asking]).say(approval_unattended=True)
    assert "__interrupt__" not in rig.result and rig.ran == []
    assert "unattended" in rig.told[0].content


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_pause_holds_under_every_durability(rig, durability):
    rig.make([[call("look", query="q"), call("send", to="a"), call("send", to="b")]])
    first, second = rig.say(durability=durability)
    assert rig.redeploy(Gate(default="allow")).send(first.approve(), durability=durability) == [second]
    assert pending(rig.snapshot) == [second]
    rig.send(second.reject(), durability=durability)
    assert rig.ran == [("look", "q"), ("send", "a")]


def test_a_pause_saved_by_a_newer_release_is_refused(quick_rig, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr("langgraph_approval.gate.journal.VERSION", 2)
        [request] = quick_rig.make(SEND).say()
    with pytest.raises(SetupError, match="Upgrade langgraph-approval"):
        quick_rig.send(request.approve())
    assert quick_rig.ran == []
