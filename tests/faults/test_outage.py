"""While the ledger is down, gated calls wait and allowed ones carry on. Once it is back, nothing is stuck."""

import asyncio
import threading
from unittest import mock

import pytest
from langchain_core.tools import tool

from langgraph_approval import Gate, Ledger, LedgerError
from langgraph_approval.gate import claims
from langgraph_approval.testing import call
from tests.faults.machine import GateMachine
from tests.faults.trouble import PATIENCE, ToolBroke, assert_asked_anew, eventually, only
from tests.postgres import find_programs, running_postgres
from tests.rig import Rig

SEND = [call("send", to="a")]


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "_RETRY", 0.01)
    with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        yield ledger


def outage(ledger):
    return mock.patch.object(ledger.database, "begin", side_effect=LedgerError("The ledger is down."))


def forget_the_claim(ledger, request):
    """Know only what another process would: what the ledger says, which must not stay at "running"."""
    eventually(lambda: ledger.claims.find(f"{request.id}.0").state != "running")
    claims._finished.clear()


@pytest.mark.skipif(not find_programs(), reason="PostgreSQL is not installed")
def test_gated_calls_wait_for_a_stopped_postgres_while_allowed_ones_run():
    rigs = [Rig(*setup) for setup in GateMachine.setups]
    with running_postgres() as server, Ledger(server.new_database()) as ledger:
        server.stop()
        try:
            for rig in rigs:
                [request] = rig.make([call("look", query="q"), *SEND], Gate(ledger=ledger)).say()
                for answer in (request.approve(), request.reject()):
                    [again] = rig.send(answer)
                    assert again.id == request.id and "cannot be reached" in again.notice
                [lifted] = rig.say(state={"approval_mode": "full_access"}, thread_id="full access")
                assert "could not be reached" in lifted.notice
                assert rig.ran == [("look", "q")] * 2
                rig.request = request
        finally:
            server.start()
        for rig in rigs:
            assert rig.send(rig.request.approve()) == []
            assert rig.ran[2:] == [("send", "a")]
            rig.close()
        ledger.audit.backlog.flush()
        ran = sorted(event.tool for event in ledger.audit.stream() if event.kind == "ran")
        assert ran == ["look"] * 12 + ["send"] * 6


@pytest.mark.parametrize("raises", [False, True])
def test_a_ledger_that_goes_down_during_the_tool_costs_no_result_and_blocks_nobody(rig, ledger, raises):
    down = outage(ledger)

    @tool
    def unplug() -> str:
        """Take the ledger down."""
        down.start()
        rig.ran.append(("unplug", None))
        return "unplugged"

    [request] = rig.make([call("unplug")], Gate(ledger=ledger), [unplug]).say()
    rig.ran.failures = int(raises)
    try:
        assert rig.send(request.approve()) == [] and rig.told[0].text == "unplugged"
    except ToolBroke:
        assert raises
    finally:
        down.stop()
    forget_the_claim(ledger, request)
    if raises:
        assert_asked_anew(rig.send(None), request)
    assert rig.ran == [("unplug", None)]


def test_a_claim_whose_reply_was_lost_blocks_nobody(rig, ledger):
    [request] = rig.make(SEND, Gate(ledger=ledger)).say()
    take = ledger.claims.take

    def lose_the_reply(*args):
        take(*args)
        raise LedgerError("The connection broke.")

    with mock.patch.object(ledger.claims, "take", lose_the_reply):
        assert "cannot be reached" in rig.send(request.approve())[0].notice
    assert_still_answerable(rig, ledger, request)


def test_a_claim_whose_start_the_checkpointer_could_not_save_blocks_nobody(rig, ledger):
    [request] = rig.make(SEND, Gate(ledger=ledger)).say()
    with mock.patch.object(rig.saver, "put_writes", side_effect=OSError), pytest.raises(OSError):
        rig.send(request.approve())
    assert_still_answerable(rig, ledger, request)


@only("middleware-async", "node-async", "wrapper-async")
def test_a_run_cancelled_while_a_slow_ledger_takes_its_claim_blocks_nobody(rig, ledger):
    [request] = rig.make(SEND, Gate(ledger=ledger)).say()
    take, entered, cancelled, taken = ledger.claims.take, threading.Event(), threading.Event(), threading.Event()

    def take_slowly(*args):
        entered.set()
        cancelled.wait(PATIENCE)
        take(*args)
        taken.set()

    async def cancel():
        run = asyncio.ensure_future(rig.agent.ainvoke(request.approve(), rig.config))
        await asyncio.to_thread(entered.wait, PATIENCE)
        run.cancel()
        await asyncio.wait([run])
        cancelled.set()

    with mock.patch.object(ledger.claims, "take", take_slowly):
        rig.wait(cancel())
    assert taken.wait(PATIENCE)
    assert_still_answerable(rig, ledger, request)


def assert_still_answerable(rig, ledger, request):
    forget_the_claim(ledger, request)
    new = assert_asked_anew(rig.send(request.approve()), request)
    assert rig.ran == []
    assert rig.send(new.approve()) == [] and rig.ran == [("send", "a")]
