"""Repeated answers, old checkpoints, retries, errors and cancellation never run a tool twice on one approval (P4)."""

import asyncio
import threading
from contextlib import suppress
from unittest import mock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.types import RetryPolicy

from langgraph_approval import ApprovalMiddleware, Gate, Rule, pending, resume
from langgraph_approval.gate import claims
from langgraph_approval.testing import call
from tests.faults.trouble import Held, ToolBroke, assert_asked_anew, eventually, hanging, only

SEND = [call("send", to="a")]
ONCE = [("send", "a")]
RETRY = RetryPolicy(initial_interval=0, jitter=False)


@pytest.mark.parametrize("second", ["approve", "reject"])
@pytest.mark.parametrize("first", ["approve", "reject"])
def test_only_the_first_decision_counts(rig, first, second):
    request, waiting = rig.make([[*SEND, call("send", to="b")]]).say()
    rig.send(getattr(request, first)())
    assert rig.send(getattr(request, second)()) == [waiting]
    rig.send(waiting.reject())
    assert rig.send(getattr(request, second)()) == []
    assert rig.ran == (ONCE if first == "approve" else [])
    assert (rig.told[0].text == "sent to a") == (first == "approve")


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("restarted", [False, True])
def test_an_approval_at_an_old_checkpoint_becomes_a_new_request(rig, restarted, durability):
    [request] = rig.make(SEND).say(durability=durability)
    paused = rig.snapshot.config
    rig.send(request.approve(), durability=durability)
    if restarted:
        claims._finished.clear()
    new = assert_asked_anew(rig.send(request.approve(), paused, durability=durability), request)
    assert rig.send(request.approve(), paused, durability=durability) == [new]
    assert rig.ran == ONCE and rig.snapshot.values["messages"][2].text == "sent to a"
    rig.send(new.approve(), paused)
    assert rig.ran == ONCE * 2


def test_an_approval_at_an_old_checkpoint_does_not_undo_a_rejection(rig):
    [request] = rig.make(SEND).say()
    paused = rig.snapshot.config
    rig.send(request.reject())
    claims._finished.clear()
    assert rig.send(request.approve(), paused) == []
    assert rig.ran == [] and "rejected" in rig.told[0].text


@pytest.mark.parametrize("then", ["approve", "reject", None])
def test_a_tool_that_raised_runs_again_only_on_a_new_approval(rig, then):
    [request] = rig.make(SEND).say()
    rig.ran.failures = 1
    with pytest.raises(ToolBroke):
        rig.send(request.edit({"to": "b"}))
    new = assert_asked_anew(rig.send(then and getattr(request, then)()), request)
    assert (rig.ran, new.args) == ([("send", "b")], {"to": "b"})
    assert rig.send(new.approve()) == []
    assert rig.ran == [("send", "b")] * 2


def failed_once(rig, **options):
    [request] = rig.make(SEND, **options).say()
    rig.ran.failures = 1
    with pytest.raises(ToolBroke):
        rig.send(request.approve())
    return assert_asked_anew(rig.send(None), request)


@pytest.mark.parametrize("ending", ["rejected", "denied", "abandoned"])
def test_the_model_is_told_that_a_call_which_raised_may_have_run(rig, ending):
    request = failed_once(rig)
    if ending == "denied":
        rig.redeploy(Gate(tools={"send": Rule("ask", deny_if=lambda _: True)}))
    rig.say("Never mind.") if ending == "abandoned" else rig.send(request.reject())
    assert rig.ran == ONCE and "may have run" in rig.told[0].text


def test_the_warning_outlasts_a_change_of_the_tool(rig):
    request = failed_once(rig)

    @tool
    def send(to: str, urgent: bool = True) -> str:
        """Send a message."""
        return "sent"

    rig.tools = [send]
    assert "changed" in assert_asked_anew(rig.redeploy().send(request.approve()), request).notice


@only("middleware")
@pytest.mark.parametrize("order", [1, -1], ids=["retry-outside", "retry-inside"])
def test_retry_middleware_gets_one_run_for_each_approval(rig, order):
    stack = [ToolRetryMiddleware(initial_delay=0, jitter=False), ApprovalMiddleware(Gate())][::order]
    rig.make([call("look", query="q"), *SEND])
    rig.agent = create_agent(rig.model, rig.tools, middleware=stack, checkpointer=rig.saver)
    rig.ran.failures = 1
    [request] = rig.say()
    assert rig.ran == [("look", "q")] * 2, "an allowed call is retried as usual"
    rig.ran.failures = 2
    for runs in (1, 2):
        request = assert_asked_anew(rig.send(request.approve()), request)
        assert rig.ran[2:] == ONCE * runs
    assert rig.send(request.approve()) == []
    assert rig.ran[2:] == ONCE * 3 and rig.told[-1].text == "sent to a"


@only("node", "wrapper")
def test_a_node_retry_policy_asks_again(rig):
    [request] = rig.make(SEND, retry_policy=RETRY).say()
    rig.ran.failures = 1
    assert_asked_anew(rig.send(request.approve()), request)
    assert rig.ran == ONCE


@only("node", "wrapper")
@pytest.mark.parametrize("retried", [True, False])
def test_a_slower_sibling_of_a_call_that_raised_keeps_its_result(rig, retried):
    held = Held(rig.ran)

    def on_event(event):
        if event.kind == "failed":
            threading.Timer(0.1, held.let_go.set).start()

    @tool
    def flaky() -> str:
        """Fail while the other call is at work."""
        eventually(held.entered.is_set)
        rig.ran.append(("flaky", None))
        raise ToolBroke

    options = {"retry_policy": RETRY} if retried else {}
    first, second = rig.make(
        [[call("flaky"), call("hold")]], Gate(on_event=on_event), [flaky, held.tool], **options
    ).say()
    with suppress(*() if retried else [ToolBroke]):
        rig.send(resume(first.approve(), second.approve()))
    rig.send(assert_asked_anew(rig.send(None), first).reject())
    assert sorted(rig.ran) == [("flaky", None), ("hold", None)] and rig.told[1].text == "held"


@pytest.mark.parametrize("order", [1, -1])
def test_a_call_that_raised_beside_one_that_waits_does_not_run_again_unasked(rig, order):
    request, waiting = rig.make([[*SEND, call("send", to="b")][::order]]).say()[::order]
    rig.ran.failures = 1
    with suppress(ToolBroke):
        rig.send(request.approve())
    new = assert_asked_anew(rig.send(resume(request.approve(), waiting.reject())), request)
    assert rig.ran == ONCE
    rig.send(new.approve())
    assert rig.ran == ONCE * 2 and rig.told[::order][0].text == "sent to a"


@only("middleware-async", "node-async", "wrapper-async")
def test_a_cancelled_run_comes_back_as_a_new_request(rig):
    request, sibling = rig.make([[call("hang"), *SEND]], tools=[hanging(rig.ran)]).say()

    async def cancel():
        run = asyncio.ensure_future(rig.agent.ainvoke(resume(request.approve(), sibling.approve()), rig.config))
        await asyncio.to_thread(eventually, lambda: len(rig.ran) == 2 and "sent to a" in repr(saved()))
        run.cancel()
        await asyncio.wait([run])

    def saved():
        return rig.saver.get_tuple(rig.config).pending_writes

    rig.wait(cancel())
    rig.send(assert_asked_anew(rig.send(request.approve()), request).reject())
    assert sorted(rig.ran) == [("hang", None), *ONCE] and rig.told[1].text == "sent to a"


@only("node-async", "wrapper-async")
def test_a_node_that_timed_out_and_is_retried_asks_again(rig):
    [request] = rig.make([call("hang")], tools=[hanging(rig.ran)]).say()
    rig._options = {"timeout": 0.3, "retry_policy": RETRY}
    assert_asked_anew(rig.redeploy().send(request.approve()), request)
    assert rig.ran == [("hang", None)]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_request_stays_answerable_when_the_checkpointer_fails_to_save_its_decision(rig, decision):
    [request] = rig.make(SEND).say()
    with mock.patch.object(rig.saver, "put_writes", side_effect=OSError), pytest.raises(OSError):
        rig.send(getattr(request, decision)())
    assert rig.ran == [] and pending(rig.snapshot) == [request]
    [again] = rig.send(request.approve())
    assert rig.send(again.approve()) == [] and rig.ran == ONCE
