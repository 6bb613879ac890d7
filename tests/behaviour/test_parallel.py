"""Parallel calls get their own answers, and none runs twice (P5)."""

import itertools
import random
import time

import pytest
from langchain_core.tools import tool

from langgraph_approval import Gate, resume
from langgraph_approval.testing import call


def test_of_an_allowed_an_approved_and_a_rejected_call_exactly_the_first_two_run(rig):
    """17 turns on each of the 12 rigs."""
    assert_mixed_turns(rig, 17)


def assert_mixed_turns(rig, times):
    chance = random.Random(f"{rig.way}{rig.is_async}")

    def slow(name):
        @tool(name)
        def work(delay: float) -> str:
            """Take a while."""
            time.sleep(delay)
            rig.ran.append(name)
            return name

        return work

    names = ["free", "approved", "rejected"]
    rig.make(lambda m: "Done." if m[-1].type == "tool" else turn, Gate(tools={"free": "allow"}), map(slow, names))
    for number in range(times):
        rig.ran.clear()
        turn = [call(name, delay=chance.random() / 250) for name in chance.sample(names, 3)]
        requests = {request.tool: request for request in rig.say(thread_id=str(number))}
        answers = chance.sample([requests["approved"].approve(), requests["rejected"].reject()], 2)
        for answer in answers if chance.random() < 0.5 else [resume(*answers)]:
            rig.send(answer, thread_id=str(number))
        assert sorted(rig.ran) == ["approved", "free"]
        assert [message.name for message in rig.told] == [each["name"] for each in turn]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[::2])
def test_requests_can_be_answered_one_by_one_across_restarts(rig, order):
    requests = rig.make(
        [[call("send", to="a"), call("look", query="q"), call("send", to="b"), call("send", to="c")]]
    ).say()
    assert [(request.position, request.args["to"]) for request in requests] == [(0, "a"), (2, "b"), (3, "c")]
    answers = [requests[0].approve(), requests[1].reject(), requests[2].edit({"to": "d"})]
    for done, number in enumerate(order, 1):
        left = rig.redeploy().send(answers[number])
        assert left == [requests[i] for i in sorted(order[done:])]
    assert sorted(rig.ran) == [("look", "q"), ("send", "a"), ("send", "d")]
    assert [message.status for message in rig.told] == ["success", "success", "error", "success"]


@pytest.mark.parametrize("call_id", ["same", ""])
def test_repeated_and_empty_call_ids_do_not_mix_answers(rig, call_id):
    first, second, third = rig.make([[{**call("send", to=to), "id": call_id} for to in "abb"]]).say()
    rig.send(resume(first.reject(), second.approve(), third.reject()))
    assert rig.ran == [("send", "b")]
    assert [message.status for message in rig.told] == ["error", "success", "error"]


def test_more_calls_than_worker_threads_are_all_asked_at_once(rig):
    requests = rig.make([[call("pay", amount=amount) for amount in range(40)]]).say()
    assert [request.args["amount"] for request in requests] == list(range(40))
    assert rig.send(requests[-1].approve()) == requests[:-1]
    rig.send(resume(*(r.approve() if r.args["amount"] % 2 else r.reject() for r in requests[:-1])))
    assert sorted(amount for _, amount in rig.ran) == list(range(1, 40, 2))


def test_calls_limited_to_one_at_a_time_each_run_once(rig):
    rig.config["max_concurrency"] = 1
    requests = rig.make(
        [[call("look", query="q"), call("send", to="a"), call("look", query="r"), call("send", to="b")]]
    ).say()
    while requests:
        requests = rig.send(requests[0].approve())
    assert sorted(rig.ran) == [("look", "q"), ("look", "r"), ("send", "a"), ("send", "b")]


def test_an_unknown_tool_beside_a_gated_call_gets_an_error_and_no_prompt(rig):
    [request] = rig.make([[call("teleport"), call("send", to="a")]]).say()
    rig.send(request.approve())
    assert [message.status for message in rig.told] == ["error", "success"]
