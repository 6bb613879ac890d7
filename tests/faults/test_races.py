"""Resumes that race in one process: one decision, at most one run, and a loser that learns it lost (P4)."""

import time

import pytest
import time_machine
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, tool
from langgraph.types import Command, interrupt

from langgraph_approval import AlreadyDecided, ApprovalMiddleware, Gate, pending, resume
from langgraph_approval.gate import claims
from langgraph_approval.testing import ScriptedModel, call
from tests.faults.trouble import Held, eventually, meanwhile, race

SEND = [call("send", to="a")]


def losers(outcomes):
    return [outcome for outcome in outcomes if isinstance(outcome, AlreadyDecided)]


def saved_results(rig):
    return [message.text for message in rig.snapshot.values["messages"] if message.type == "tool"]


def test_of_simultaneous_approvals_one_runs_the_tool_and_the_others_learn_that_they_lost(rig):
    [request] = rig.make(SEND).say()
    outcomes = race(rig, [request.approve()] * 6)
    assert [loser.request_id for loser in losers(outcomes)] == [request.id] * 5
    assert rig.ran == [("send", "a")] and saved_results(rig) == ["sent to a"]


@pytest.mark.parametrize("first", range(4))
def test_when_different_decisions_race_the_history_and_the_audit_tell_of_the_one_that_won(rig, first):
    events = []
    [request] = rig.make(SEND, Gate(on_event=events.append)).say()
    answers = [request.approve(), request.reject(), request.edit({"to": "b"}), request.respond("By hand.")]
    assert len(losers(race(rig, answers[first:] + answers[:first]))) == 3
    [won] = [event.decision for event in events if event.kind == "decided"]
    ran, told = {
        "approve": ([("send", "a")], "sent to a"),
        "reject": ([], "did not run"),
        "edit": ([("send", "b")], "sent to b"),
        "respond": ([], "By hand."),
    }[won]
    assert rig.ran == ran and told in saved_results(rig)[0]


def test_a_double_click_on_a_turn_of_several_calls_has_one_winner_that_finishes_the_turn(rig):
    rig.make([[call("look", query="q"), *(call("send", to=to) for to in "abcd")]])
    for number in range(4):
        rig.ran.clear()
        rig.config = {"configurable": {"thread_id": str(number)}}
        *approved, rejected = rig.say()
        command = resume(*(request.approve() for request in approved), rejected.reject())
        assert len(losers(race(rig, [command] * 3))) == 2
        assert sorted(rig.ran) == [("look", "q"), ("send", "a"), ("send", "b"), ("send", "c")]
        assert not rig.snapshot.next and len(saved_results(rig)) == 5


def test_a_loser_learns_that_it_lost_although_an_earlier_call_still_waits(rig):
    waiting, request = rig.make([[call("send", to="a"), call("send", to="b")]]).say()
    assert len(losers(race(rig, [request.approve()] * 2))) == 1
    assert pending(rig.snapshot) == [waiting]
    rig.send(waiting.reject())
    assert rig.ran == [("send", "b")] and saved_results(rig)[1] == "sent to b"


def test_simultaneous_answers_to_different_requests_are_both_kept(rig):
    first, second = rig.make([[call("send", to="a"), call("send", to="b")]]).say()
    assert not losers(race(rig, [first.approve(), second.approve()]))
    assert rig.send(None) == []
    assert sorted(rig.ran) == [("send", "a"), ("send", "b")] and saved_results(rig) == ["sent to a", "sent to b"]


@pytest.mark.parametrize("late", ["approve", "reject", None])
def test_a_resume_that_arrives_while_the_tool_runs_changes_nothing(rig, late):
    held = Held(rig.ran)
    [request] = rig.make([call("hold")], tools=[held.tool]).say()
    second = late and getattr(request, late)()
    _, outcome = meanwhile(rig, request.approve(), held.entered.is_set, second, held.let_go.set)
    assert isinstance(outcome, AlreadyDecided)
    assert rig.ran == [("hold", None)] and saved_results(rig) == ["held"]


def test_a_call_that_finished_long_before_its_sibling_is_not_asked_about_again(rig):
    held, events = Held(rig.ran), []
    requests = rig.make([[call("send", to="a"), call("hold")]], Gate(on_event=events.append), [held.tool]).say()
    command = resume(*(request.approve() for request in requests))

    def writes():
        return [value for _, _, value in rig.saver.get_tuple(rig.config).pending_writes]

    with time_machine.travel(time.time()) as clock:

        def ready():
            eventually(lambda: held.entered.is_set() and "sent to a" in repr(writes()))
            clock.shift(10)
            return True

        _, outcome = meanwhile(rig, command, ready, command, held.let_go.set)
    assert isinstance(outcome, AlreadyDecided)
    assert [event.kind for event in events].count("asked") == 2
    assert saved_results(rig) == ["sent to a", "held"]


def test_a_rival_that_cannot_see_the_claim_does_not_replace_the_winners_result(rig):
    """As in another process, without a ledger."""
    held = Held(rig.ran)
    request, waiting = rig.make([[call("hold"), call("send", to="a")]], tools=[held.tool]).say()

    def ready():
        eventually(held.entered.is_set)
        claims._running.clear()
        return True

    _, outcome = meanwhile(rig, request.approve(), ready, request.approve(), held.let_go.set)
    assert "may have run" in pending(outcome)[0].notice
    assert rig.send(waiting.reject()) == []
    assert rig.ran == [("hold", None)] and saved_results(rig)[0] == "held"


def test_simultaneous_answers_to_an_approved_tools_own_question_continue_it_once(rig):
    @tool
    def ship() -> str:
        """Ship the order."""
        rig.ran.append(("ship", interrupt("Where to?")))
        return "shipped"

    [request] = rig.make([call("ship")], tools=[ship]).say()
    rig.send(request.approve())
    [question] = rig.result["__interrupt__"]
    assert len(losers(race(rig, [Command(resume={question.id: "Oslo"})] * 3))) == 2
    assert rig.ran == [("ship", "Oslo")]


@pytest.mark.parametrize("own_gate", [False, True])
def test_simultaneous_approvals_of_a_subagents_call_run_it_once(rig, own_gate):
    middleware = [ApprovalMiddleware(Gate())] if own_gate else []
    helper = create_agent(ScriptedModel([[*SEND, call("send", to="b")]]), rig.tools, middleware=middleware)

    def ask():
        return helper.invoke({"messages": [("user", "Go.")]})["messages"][-1].text

    async def aask():
        return (await helper.ainvoke({"messages": [("user", "Go.")]}))["messages"][-1].text

    delegate = StructuredTool.from_function(ask, aask, "delegate", "Hand the work to a subagent.")
    requests = rig.make([call("delegate")], Gate(tools={"delegate": "allow"}), [delegate]).say()
    assert len(losers(race(rig, [resume(*(request.approve() for request in requests))] * 3))) == 2
    assert sorted(rig.ran) == [("send", "a"), ("send", "b")] and saved_results(rig) == ["Done."]
