"""Remembered approvals."""

import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
import time_machine
from langchain_core.tools import tool
from pydantic import AfterValidator, SecretStr, create_model

from langgraph_approval import Gate, Rule, grants, resume
from langgraph_approval.testing import call
from tests.rig import Rig

SAME = {"approval_mode": "allow_same_arguments"}
A, B = call("send", to="a"), call("send", to="b")


def test_in_allow_same_arguments_only_changed_arguments_are_asked_again(rig):
    [first] = rig.make([A, A, B]).say(state=SAME)
    [changed] = rig.send(first.approve())
    assert changed.args == {"to": "b"} and rig.ran == [("send", "a")] * 2


def test_in_always_ask_only_an_explicit_remember_leaves_a_grant(rig):
    [first] = rig.make([A, A, A, B]).say()
    [second] = rig.send(first.approve())
    assert grants(rig.result) == []
    [changed] = rig.send(second.approve(remember="same_arguments"))
    assert changed.args == {"to": "b"} and len(rig.ran) == 3


def test_a_grant_for_the_tool_covers_any_arguments_but_not_deny_if_or_other_tools(rig):
    gate = Gate(tools={"send": Rule("ask", deny_if=lambda c: c.args["to"] == "all")})
    [first] = rig.make([A, B, call("send", to="all"), call("pay", amount=1)], gate).say()
    assert [request.tool for request in rig.send(first.approve(remember="tool"))] == ["pay"]
    assert rig.ran == [("send", "a"), ("send", "b")]


def test_an_edit_grants_the_edited_arguments_and_a_rejection_nothing(rig):
    [first] = rig.make([A, B, A, A]).say(state=SAME)
    [second] = rig.send(first.edit({"to": "b"}))
    [third] = rig.send(second.reject())
    assert second.args == third.args == {"to": "a"} and rig.ran == [("send", "b")] * 2


def test_arguments_are_the_same_when_the_tool_would_receive_equal_values(rig):
    [first] = rig.make([call("pay", amount=amount) for amount in (1, 1.0, "1", 1.5)]).say(state=SAME)
    assert [request.args for request in rig.send(first.approve())] == [{"amount": 1.5}]


class Opaque:
    def __init__(self, _):
        pass

    def __repr__(self):
        return "Opaque"


@pytest.mark.parametrize("kind", [Iterable[str], Annotated[list[str], AfterValidator(Opaque)], list[SecretStr]])
def test_values_whose_repr_hides_them_are_never_taken_for_the_same(middleware_rig, kind):
    remove = tool("remove", description="Remove.", args_schema=create_model("Args", paths=kind))(lambda paths: "gone")
    script = [call("remove", paths=["tmp.txt"]), call("remove", paths=["prod.db"])]
    [first] = middleware_rig.make(script, tools=[remove]).say(state=SAME)
    assert [request.args for request in middleware_rig.send(first.approve())] == [{"paths": ["prod.db"]}]


def test_a_grant_that_is_copied_to_another_thread_is_void(quick_rig):
    [request] = quick_rig.make([A]).say(state=SAME)
    quick_rig.send(request.approve())
    copied = SAME | {"approval_grants": quick_rig.result["approval_grants"]}
    assert len(quick_rig.say(state=copied, thread_id="other")) == 1


def test_parallel_approvals_each_leave_their_grant(rig):
    first, second = rig.make([[A, B], [A, B]]).say(state=SAME)
    rig.send(second.approve())
    assert rig.redeploy().send(first.approve()) == []
    assert sorted(grant.label for grant in grants(rig.snapshot)) == ['send(to="a")', 'send(to="b")']


def test_a_grant_stays_in_its_thread_and_with_its_agent(rig):
    [request] = rig.make([A, "Sent.", A], Gate(agent="mail")).say(state=SAME)
    rig.send(request.approve())
    assert len(rig.say(state=SAME, thread_id="other")) == 1
    assert len(rig.redeploy(Gate(agent="sales")).say()) == 1


def test_a_grant_can_be_listed_and_revoked(rig):
    rig.send(resume(*(r.approve() for r in rig.make([[A, B], "Sent.", [A, B]]).say(state=SAME))))
    rig.send(next(grant for grant in grants(rig.result) if '"a"' in grant.label).revoke())
    assert [(grant.tool, grant.scope) for grant in grants(rig.snapshot)] == [("send", "same_arguments")]
    assert [request.args for request in rig.say()] == [{"to": "a"}]


def test_a_grant_expires(rig):
    [request] = rig.make([A, A, "Sent.", A]).say()
    assert rig.send(request.approve(remember="tool", ttl=timedelta(minutes=5))) == []
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=6)):
        assert grants(rig.snapshot) == []
        assert len(rig.say()) == 1


def test_changing_the_mode_and_back_ends_all_grants_but_repeating_it_does_not(rig):
    [request] = rig.make([A, "Sent.", A, "Sent.", "Chat.", "Chat.", A]).say(state=SAME)
    rig.send(request.approve())
    assert rig.say(state=SAME) == []
    rig.say(state={"approval_mode": "always_ask"})
    rig.say(state=SAME)
    assert grants(rig.snapshot) == []
    assert len(rig.say()) == 1


def test_a_changed_description_ends_the_tools_grants(rig):
    def described(text):
        return tool("post", description=text)(lambda: "posted")

    [request] = rig.make([call("post"), "Posted.", call("post")], tools=[described("Post a draft.")]).say()
    rig.send(request.approve(remember="tool"))
    assert len(rig.redeploy(tools=[described("Post to everyone.")]).say()) == 1


def test_a_grant_holds_a_label_and_not_the_arguments(quick_rig):
    [request] = quick_rig.make([call("send", to="x" * 500 + "tail")]).say(state=SAME)
    quick_rig.send(request.approve())
    stored = str(quick_rig.snapshot.values["approval_grants"])
    assert "tail" not in stored and len(stored) < 300


@pytest.mark.parametrize("way", ["middleware", "node", "wrapper"])
def test_a_grant_survives_a_process_restart(way, tmp_path):
    rig = Rig(way, path=tmp_path / "checkpoints.db")
    [request] = rig.make([A, "Sent."]).say(state=SAME, thread_id="t")
    rig.send(request.approve(), thread_id="t")
    rig.close()
    program = f"""
from tests.rig import Rig
rig = Rig({way!r}, path={str(rig.path)!r})
[request] = rig.make(["", "", {A}, {B}]).say(thread_id="t")
print(rig.ran, request.args)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output == "[('send', 'a')] {'to': 'b'}\n"
