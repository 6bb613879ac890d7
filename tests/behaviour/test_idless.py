"""Clients that answer without an interrupt id."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from langgraph_approval import Gate, pending
from langgraph_approval.testing import ScriptedModel, call
from tests.behaviour.test_subagents import as_tool, plain_graph

APPROVE, REJECT = (Command(resume={"decisions": [{"type": kind}]}) for kind in ("approve", "reject"))
THREE = [call("send", to="a"), call("look", query="q"), call("send", to="b"), call("send", to="c")]


@pytest.fixture
def clock():
    with time_machine.travel(datetime.now(UTC), tick=False) as traveller:
        yield traveller


def click(rig, clock, answer):
    """Answer the one pending interrupt, as a person would: after reading it."""
    assert len(rig.result["__interrupt__"]) == len(rig.snapshot.interrupts) == 1
    [request] = pending(rig.snapshot) or [None]
    clock.shift(timedelta(seconds=2))
    rig.send(answer)
    return request and request.args["to"]


def test_three_gated_calls_are_asked_one_at_a_time_in_order(rig, clock):
    rig.make([THREE], Gate(idless_clients=True)).say()
    assert [click(rig, clock, answer) for answer in (APPROVE, REJECT, APPROVE)] == ["a", "b", "c"]
    assert sorted(rig.ran) == [("look", "q"), ("send", "a"), ("send", "c")]
    assert len(rig.model.seen) == 2


@pytest.mark.parametrize(
    "make", [lambda m, t, name: create_agent(m, t, name=name), plain_graph], ids=["agent", "graph"]
)
def test_parallel_subagents_are_asked_one_at_a_time(quick_rig, clock, make):
    rig = quick_rig
    scripts = {"first": [THREE], "second": [call("send", to="d")]}
    helpers = [as_tool(name, make(ScriptedModel(script), rig.tools, name)) for name, script in scripts.items()]
    gate = Gate(tools={"first": "allow", "second": "allow"}, idless_clients=True)
    rig.make([[call("first"), call("second"), call("send", to="e")]], gate, helpers).say()
    assert [click(rig, clock, answer) for answer in (APPROVE, REJECT, APPROVE, REJECT, APPROVE)] == list("abcde")
    assert sorted(rig.ran) == [("look", "q"), ("send", "a"), ("send", "c"), ("send", "e")]


@pytest.mark.parametrize("same_turn", [True, False])
def test_a_double_click_does_not_approve_the_next_call(rig, clock, same_turn):
    calls = [call("send", to="a"), call("send", to="b")]
    rig.make([calls] if same_turn else calls, Gate(idless_clients=True)).say()
    rig.send(APPROVE)
    [second] = rig.send(APPROVE)
    assert "double click" in second.notice and rig.ran == [("send", "a")]
    clock.shift(timedelta(seconds=2))
    assert rig.send(None)[0].id == second.id and len(rig.ran) == 1
    click(rig, clock, APPROVE)
    assert rig.ran == [("send", "a"), ("send", "b")]


def test_a_tools_own_question_waits_its_turn(quick_rig, clock):
    rig = quick_rig

    @tool
    def survey() -> str:
        """Ask something."""
        return interrupt("How are you?")

    rig.make(
        [[call("send", to="a"), call("survey")]], Gate(tools={"survey": "allow"}, idless_clients=True), [survey]
    ).say()
    click(rig, clock, APPROVE)
    click(rig, clock, Command(resume="Fine."))
    assert [message.content for message in rig.told] == ["sent to a", "Fine."]


@pytest.mark.parametrize(
    ("answer", "ran", "told"),
    [
        ({"type": "accept", "args": None}, [("send", "a")], "sent to a"),
        ({"type": "edit", "args": {"action": "send", "args": {"to": "b"}}}, [("send", "b")], "sent to b"),
        ({"type": "response", "args": "Ask me tomorrow."}, [], "Ask me tomorrow."),
        ({"type": "ignore", "args": None}, [], "rejected"),
    ],
)
def test_agent_inbox_answers(quick_rig, answer, ran, told):
    quick_rig.make([call("send", to="a")], Gate(idless_clients=True)).say()
    assert quick_rig.result["__interrupt__"][0].value["action_requests"][0]["arguments"] == {"to": "a"}
    quick_rig.send(Command(resume=[answer]))
    assert quick_rig.ran == ran and told in quick_rig.told[0].content
