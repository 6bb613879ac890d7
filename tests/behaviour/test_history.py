"""The model sees valid, truthful history (P7). The rig checks its validity after every step."""

from langchain_core.messages import HumanMessage

from langgraph_approval import resume
from langgraph_approval.testing import call
from tests.rig import assert_valid_history


def test_a_new_message_instead_of_an_answer_closes_the_calls_in_place(rig):
    [request] = rig.make([[call("look", query="q"), call("send", to="a")]]).say()
    assert rig.say("Never mind.") == []
    assert [message.type for message in rig.model.seen[-1]] == ["human", "ai", "tool", "tool", "human"]
    finished, unanswered = rig.told
    assert "may have run" in finished.content and "did not run" in unanswered.content
    assert_valid_history(rig.snapshot.values["messages"])
    rig.send(request.approve())
    assert rig.ran == [("look", "q")]


def test_the_middleware_tells_exactly_which_abandoned_calls_ran(middleware_rig):
    rig = middleware_rig
    first, _ = rig.make([[call("send", to="a"), call("send", to="b")]]).say()
    rig.send(first.approve())
    rig.say("Stop.")
    approved, unanswered = (message.content for message in rig.told)
    assert "may have run" in approved and "did not run" not in approved
    assert "did not run" in unanswered and "may have run" not in unanswered


def test_a_message_sent_with_the_answer_lands_after_the_result(rig):
    [request] = rig.make([[call("send", to="a"), call("look", query="q")]]).say()
    rig.send(resume(request.approve(), update={"messages": [HumanMessage("And hurry.")]}))
    assert [message.content for message in rig.model.seen[-1][2:]] == ["sent to a", "found q", "And hurry."]


def test_an_id_reused_from_an_earlier_turn_does_not_hide_an_abandoned_call(rig):
    [request] = rig.make([{**call("send", to=to), "id": "1"} for to in "ab"]).say()
    rig.send(request.approve())
    rig.say("Stop.")
    assert rig.told[0].content == "sent to a" and "did not run" in rig.told[1].content
