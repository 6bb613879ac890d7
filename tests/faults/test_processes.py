"""Processes that are killed, and processes that race, on real databases (P4)."""

from dataclasses import replace

import pytest

from langgraph_approval import AlreadyDecided
from langgraph_approval.testing import call
from tests.faults.machine import GateMachine
from tests.faults.processes import Deployment, assert_one_run_each_time, resume_and_die, with_checkpoint_tables
from tests.faults.trouble import assert_asked_anew

pytestmark = pytest.mark.xdist_group("processes")
SEND = [call("send", to="a")]
# Every way in meets every store. The two SQLite ones share sync and async between them, to save time.
ON_POSTGRES = [("postgres+ledger", *setup) for setup in GateMachine.setups]
ON_SQLITE = [("sqlite+ledger" if i in (0, 3, 4) else "sqlite", *setup) for i, setup in enumerate(GateMachine.setups)]


def on(cases):
    return pytest.mark.parametrize("deployment", cases, indirect=True, ids=lambda case: "-".join(map(str, case)))


@pytest.fixture(scope="module")
def shared_postgres(postgres_server):
    return with_checkpoint_tables(postgres_server.new_database())


@pytest.fixture
def deployment(request, tmp_path):
    store, way, is_async = request.param
    if store == "postgres+ledger":
        url = request.getfixturevalue("shared_postgres")
        return Deployment(way, is_async, SEND, tmp_path, postgres=url, ledger=url)
    ledger = f"sqlite:///{tmp_path}/ledger.db" if store == "sqlite+ledger" else None
    return Deployment(way, is_async, SEND, tmp_path, ledger=ledger)


@on(ON_SQLITE + ON_POSTGRES)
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


@on(ON_POSTGRES)
def test_a_process_killed_just_after_it_took_a_decision_leaves_the_call_answerable(deployment):
    with deployment.open() as rig:
        [request] = rig.say()
        for decision in ("approve", "reject"):
            resume_and_die(deployment, rig.config, getattr(request, decision)(), "claimed")
            request = assert_asked_anew(rig.send(request.approve()), request)
        assert rig.ran.take() == []
        assert rig.send(request.approve()) == []
        assert rig.ran.take() == [("send", "a")]


@on(ON_POSTGRES)
def test_processes_that_resume_one_turn_together_run_each_call_once(deployment):
    three_calls = replace(deployment, script=[[call("send", to=to) for to in "abc"]])
    assert assert_one_run_each_time(three_calls, 3, 4)["lost"] >= 4
