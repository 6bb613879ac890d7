"""The whole life of a request, with a new process for each step."""

import json
import os
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context

import pytest
import time_machine
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_approval import Gate, Inbox, Ledger, pending
from langgraph_approval.testing import ScriptedModel, call
from tests.policies.conftest import BOB, payments
from tests.rig import WAYS, build, make_tools

CONFIG = {"configurable": {"thread_id": "1", "approval_user": "ann"}}


def step(name, way, url, folder, minutes):
    ran = []
    with ExitStack() as stack:
        stack.enter_context(time_machine.travel(datetime.now(UTC) + timedelta(minutes=minutes)))
        opened = (
            SqliteSaver.from_conn_string(f"{folder}/threads.db")
            if "sqlite" in url
            else PostgresSaver.from_conn_string(url)
        )
        saver, ledger = stack.enter_context(opened), stack.enter_context(Ledger(url))
        saver.setup()
        gate = Gate(ledger=ledger, policies=[payments(routing="self")])
        agent = build(way, gate, ScriptedModel([call("pay", amount=1), call("pay", amount=2)]), make_tools(ran), saver)
        if name == "ask":
            agent.invoke({"messages": [("user", "Go.")]}, CONFIG)
        elif name == "approve, then crash":
            inbox = Inbox(ledger, agent, context=lambda *_: os._exit(0))
            inbox.approve(inbox.pending()[0].id, by=BOB)
        else:
            Inbox(ledger, agent).sweep(wait=30)
        waiting = [[each.args["amount"], each.waiting] for each in pending(agent.get_state(CONFIG))]
        (folder / "seen.json").write_text(json.dumps({"ran": ran, "waiting": waiting}))


@pytest.mark.parametrize("way", WAYS)
def test_a_request_is_asked_escalated_approved_and_the_next_expires(way, ledger_url, tmp_path):
    def run(name, minutes):
        (tmp_path / "seen.json").write_text("null")
        process = processes().Process(target=step, args=(name, way, ledger_url, tmp_path, minutes))
        process.start()
        process.join()
        assert process.exitcode == 0
        return json.loads((tmp_path / "seen.json").read_text())

    assert run("ask", 0) == {"ran": [], "waiting": [[1, False]]}
    assert run("sweep", 6) == {"ran": [], "waiting": [[1, True]]}
    assert run("approve, then crash", 7) is None
    assert run("sweep", 8) == {"ran": [["pay", 1]], "waiting": [[2, False]]}
    assert run("sweep", 80) == {"ran": [], "waiting": []}
    with Ledger(ledger_url) as ledger:
        kinds = [event.kind for event in ledger.audit.stream()]
    assert kinds == ["asked", "escalated", "decided", "ran", "asked", "escalated", "expired"]


def open_at(url, moment):
    time.sleep(max(0, moment - time.time()))
    Ledger(url).close()


def test_processes_that_start_together_create_the_schema_once(ledger_url):
    moment = time.time() + 0.5
    started = [processes().Process(target=open_at, args=(ledger_url, moment)) for _ in range(5)]
    for process in started:
        process.start()
    for process in started:
        process.join()
    assert [process.exitcode for process in started] == [0] * 5


def processes():
    """Fresh processes that share nothing with this one, forked from a server that has only done the imports."""
    context = get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload([__name__, "alembic.command"])
    return context
