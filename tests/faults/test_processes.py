"""Processes that are killed, and processes that race, on real databases (P4)."""

import pytest

from langgraph_approval import AlreadyDecided
from langgraph_approval.testing import call
from tests.faults.machine import GateMachine
from tests.faults.processes import Deployment, assert_one_run_each_time, resume_and_die, with_checkpoint_tables
from tests.faults.trouble import assert_asked_anew

pytestmark = [pytest.mark.xdist_group("processes"), pytest.mark.parametrize(("way", "is_async"), GateMachine.setups)]
SEND = [call("send", to="a")]


@pytest.fixture(scope="module")
def shared_postgres(postgres_server):
    return with_checkpoint_tables(postgres_server.new_database())


@pytest.fixture(params=["sqlite", "sqlite-and-ledger", "postgres-and-ledger"])
def deployment(request, way, is_async, tmp_path):
    if request.param == "postgres-and-ledger":
        url = request.getfixturevalue("shared_postgres")
        return Deployment(way, is_async, SEND, tmp_path, postgres=url, ledger=url)
    ledger = f"sqlite:///{tmp_path}/ledger.db" if request.param == "sqlite-and-ledger" else None
    return Deployment(way, is_async, SEND, tmp_path, ledger=ledger)


def test_a_process_killed_before_inside_or_after_the_tool_causes_no_silent_second_run(deployment):
    """Each approval is for the request that the death before it brought about."""
    with deployment.open() as rig:
        [request] = rig.say()
        for moment, runs in (("before", 0), ("inside", 1), ("after", 1)):
            resume_and_die(deployment, rig.config, request.approve(), moment)
            assert len(rig.ran.take()) == runs
            try:
                again = rig.send(request.approve())
            except AlreadyDecided:  # For a second, a claim that is done may be a winner that is still saving.
                assert moment == "after" and deployment.ledger
                again = rig.send(None)
            request = assert_asked_anew(again, request)
            assert rig.ran.take() == []
        assert rig.send(request.approve()) == []
        assert rig.ran.take() == [("send", "a")]


@pytest.mark.parametrize("deployment", ["postgres-and-ledger"], indirect=True)
def test_a_process_killed_just_after_it_took_a_decision_leaves_the_call_answerable(deployment):
    with deployment.open() as rig:
        [request] = rig.say()
        for decision in ("approve", "reject"):
            resume_and_die(deployment, rig.config, getattr(request, decision)(), "claimed")
            request = assert_asked_anew(rig.send(request.approve()), request)
        assert rig.ran.take() == []
        assert rig.send(request.approve()) == []
        assert rig.ran.take() == [("send", "a")]


def test_processes_that_resume_one_turn_together_run_each_call_once(way, is_async, shared_postgres, tmp_path):
    turn = [call("send", to=to) for to in "abc"]
    deployment = Deployment(way, is_async, [turn], tmp_path, postgres=shared_postgres, ledger=shared_postgres)
    assert assert_one_run_each_time(deployment, 3, 4)["lost"] >= 4
