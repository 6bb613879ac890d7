"""What the gate keeps in the process does not grow with the number of calls."""

import gc
from collections import OrderedDict
from contextlib import suppress
from unittest import mock

from langgraph_approval import Gate, Ledger, LedgerError, resume
from langgraph_approval.gate import claims, private
from langgraph_approval.testing import call
from tests.faults.trouble import ToolBroke, only, race

TURN = [call("look", query="q"), call("send", to="a"), call("send", to="b"), call("send", to="c")]


def test_runs_are_not_kept_once_they_have_paused_failed_lost_or_finished(rig):
    before = {id(loop): loop for loop in private._memos}
    first, second, _ = rig.make([TURN]).say()
    race(rig, [first.approve()] * 2)
    rig.ran.failures = 1
    with suppress(ToolBroke):
        rig.send(second.approve())
    while requests := rig.send(None):
        rig.send(resume(*(request.reject() for request in requests)))
    gc.collect()
    assert len(rig.ran) == 3
    # One run may linger until the event loop or a worker thread next has work.
    assert sum(id(loop) not in before for loop in private._memos) <= 1
    assert not claims._running


def test_old_claims_are_forgotten_and_their_approvals_still_run_nothing(rig, monkeypatch):
    monkeypatch.setattr(claims, "MAX_FINISHED", 2)
    monkeypatch.setattr(claims, "_finished", OrderedDict())
    requests = rig.make([call("pay", amount=amount) for amount in range(5)]).say()
    oldest, paused = requests[0], rig.snapshot.config
    while requests:
        requests = rig.send(requests[0].approve())
    assert len(claims._finished) == 2
    assert "may have run" in rig.send(oldest.approve(), paused)[0].notice
    assert len(rig.ran) == 5


@only("middleware-sync")
def test_answers_during_a_long_outage_leave_a_bounded_debt(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(claims, "MAX_FINISHED", 2)
    monkeypatch.setattr(claims, "_owed", OrderedDict())
    with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        requests = rig.make([TURN], Gate(ledger=ledger)).say()
        with mock.patch.object(ledger.database, "begin", side_effect=LedgerError("The ledger is down.")):
            for request in requests:
                rig.send(request.approve())
            assert len(claims._owed) == 2 and not claims._running
