"""The four decisions, and what a bad answer does (P6)."""

import json

import pytest
from langgraph.types import Command

from langgraph_approval import Gate, Rule, pending, resume
from langgraph_approval.testing import call
from tests.rig import Rig


def test_an_approved_call_runs_once_and_only_after_the_approval(rig):
    [request] = rig.make([call("send", to="a")]).say()
    assert (request.tool, request.args, request.notice, rig.ran) == ("send", {"to": "a"}, None, [])
    assert pending(rig.snapshot) == [request]
    assert rig.send(request.approve()) == []
    assert rig.ran == [("send", "a")]
    assert [message.content for message in rig.told] == ["sent to a"]


def test_a_rejected_call_does_not_run_and_the_model_hears_why(rig):
    [request] = rig.make([call("send", to="a")]).say()
    rig.send(request.reject("Use the staging list."))
    [told] = rig.told
    assert rig.ran == []
    assert told.status == "error" and "Use the staging list." in told.content and "did not run" in told.content


def test_an_edit_runs_the_new_arguments_and_the_model_is_told(rig):
    [request] = rig.make([call("send", to="all")]).say()
    rig.send(request.edit({"to": "ops"}))
    assert rig.ran == [("send", "ops")]
    assert "edited" in rig.told[0].content and '{"to": "ops"}' in rig.told[0].content


def test_a_response_stands_in_for_the_result(rig):
    [request] = rig.make([call("send", to="a")]).say()
    rig.send(request.respond("Already sent by hand."))
    assert rig.ran == []
    assert (rig.told[0].content, rig.told[0].status) == ("Already sent by hand.", "success")


@pytest.mark.parametrize(
    "answer",
    [{"type": "approve"}, {"decisions": [{"type": "approve"}]}, [{"type": "accept", "args": {"action": "send"}}]],
)
def test_answers_in_other_clients_shapes_count_when_sent_by_id(quick_rig, answer):
    quick_rig.make([call("send", to="a")]).say()
    [interrupt] = quick_rig.result["__interrupt__"]
    quick_rig.send(Command(resume={interrupt.id: answer}))
    assert quick_rig.ran == [("send", "a")]


def edit(args, name="pay"):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


BAD_ANSWERS = [
    ("yes", "An answer is an object"),
    (True, "An answer is an object"),
    (None, "An answer is an object"),
    ({}, "type"),
    ({"type": "aprove"}, "'approve'"),
    ({"decisions": []}, "exactly one decision"),
    ({"decisions": [{"type": "approve"}] * 2}, "exactly one decision"),
    ({"type": "reject", "decisions": [{"type": "approve"}]}, "one type"),
    ({"type": "edit"}, "edited_action"),
    ({"type": "approve", "edited_action": {"args": {"amount": 1}}}, "edited_action"),
    ({"type": "respond", "message": "no"}, "not allowed"),
    ({"type": "approve", "remember": "forever"}, "remember"),
    ({"type": "approve", "remember": "tool"}, "cannot be remembered"),
    ({"type": "approve", "request_id": "0" * 32}, "another request"),
    (edit({"amount": "lots"}), "amount"),
    (edit({"amount": 5000}), "deny_if"),
    (edit({"to": "a"}, name="send"), "not the tool"),
]


def test_a_bad_answer_says_why_and_leaves_the_request_answerable(rig):
    rule = Rule("ask", deny_if=lambda c: c.args["amount"] > 1000, decisions=["approve", "edit"], remember=False)
    [request] = rig.make([call("pay", amount=5)], Gate(tools={"pay": rule})).say()
    for answer, hint in BAD_ANSWERS:
        [again] = rig.send(Command(resume={request.id: answer}))
        assert hint in again.notice, answer
        assert (again.id, again.args, rig.ran) == (request.id, {"amount": 5}, [])
    rig.send(request.approve())
    assert rig.ran == [("pay", 5)]


def test_the_interrupt_is_plain_json_in_both_of_langchains_shapes(quick_rig):
    quick_rig.make(
        [call("send", to="a")], Gate(tools={"send": Rule("ask", description="Send it?")}, agent="mail")
    ).say()
    [interrupt] = quick_rig.result["__interrupt__"]
    value = interrupt.value
    assert json.loads(json.dumps(value)) == value
    assert (value["type"], value["version"], value["request_id"]) == ("tool_approval", 1, interrupt.id)
    assert (value["name"], value["args"], value["agent"]) == ("send", {"to": "a"}, "mail")
    assert value["tool_call_id"] == quick_rig.result["messages"][-1].tool_calls[0]["id"]
    assert value["action_requests"] == [{"name": "send", "args": {"to": "a"}, "description": "Send it?"}]
    assert value["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject", "respond"]


@pytest.mark.parametrize(
    "options",
    [
        {"stream_mode": "updates"},
        {"stream_mode": "values"},
        {"stream_mode": ["updates", "messages"]},
        {"stream_mode": ["updates"], "subgraphs": True},
        {"stream_mode": "values", "version": "v2"},
        {"stream_mode": "updates", "version": "v2"},
    ],
)
def test_pending_reads_stream_chunks(quick_rig, options):
    quick_rig.make([[call("send", to="a"), call("pay", amount=1)]])
    chunks = quick_rig.stream({"messages": [("user", "Go.")]}, **options)
    assert {request.tool for chunk in chunks for request in pending(chunk)} == {"send", "pay"}
    assert [request.tool for request in pending(chunks)] == ["send", "pay"]


async def test_pending_reads_stream_events():
    rig = Rig("middleware").make([call("send", to="a")])
    events = rig.agent.astream_events({"messages": [("user", "Go.")]}, rig.config, version="v2")
    assert {request.tool async for event in events for request in pending(event)} == {"send"}


def test_one_request_cannot_be_given_two_decisions_at_once(quick_rig):
    [request] = quick_rig.make([call("send", to="a")]).say()
    with pytest.raises(ValueError, match="two different decisions"):
        resume(request.approve(), request.reject())


def test_an_edit_is_checked_although_the_tool_was_allowed_meanwhile(rig):
    [request] = rig.make([call("send", to="a")]).say()
    [again] = rig.redeploy(Gate(default="allow")).send(request.edit({}))
    assert again.id == request.id and "not accepted" in again.notice


@pytest.mark.parametrize(
    ("slip", "hint"),
    [
        (lambda rig, request: rig.send([request.approve()]), r"resume\(\*answers\)"),
        (lambda rig, request: rig.send(request), r"request.approve\(\)"),
        (lambda rig, request: rig.send(request.approve(), thread_id="other"), "the run that paused"),
        (lambda rig, request: request.approve(remember=True), "'same_arguments' or 'tool'"),
        (lambda rig, request: pending(rig.agent), "cannot look inside"),
        (lambda rig, request: pending(rig.agent.stream(None, rig.config)), "cannot look inside"),
        (lambda rig, request: pending(rig.result["messages"]), "cannot look inside"),
        (lambda rig, request: rig.gate.wrap(rig.tools[0]), "a list"),
        (lambda rig, request: Gate(rig.tools), "a state for each name"),
    ],
)
def test_a_slip_in_answering_is_an_error_that_names_the_fix(slip, hint):
    for way in ("middleware", "node"):
        rig = Rig(way)
        [request] = rig.make([call("send", to="a")]).say()
        with pytest.raises((TypeError, ValueError), match=hint):
            slip(rig, request)
        assert rig.ran == []
