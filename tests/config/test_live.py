"""A running gate follows its rules."""

import asyncio
import gc
import os
import threading

import pytest
from blockbuster import blockbuster_ctx

from langgraph_approval import Gate, LedgerRules, RuleFile, load_gate
from langgraph_approval.config.store import store_of
from langgraph_approval.ledger.documents import Documents
from langgraph_approval.testing import call
from tests.rig import WAYS, Rig, make_tools

GOOD = "tools:\n  send: allow\n  pay:\n    deny_if: args.amount > 10000\n"


async def soon(condition):
    """On the event loop, where only the watcher can bring a change."""
    async with asyncio.timeout(5):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("way", WAYS)
def test_a_sync_agent_sees_an_edit_at_once(write, way):
    rig = Rig(way).make([call("send", to="a"), "Sent.", call("send", to="b")], load_gate(write(GOOD)))
    assert rig.say() == []
    write(GOOD.replace("allow", "ask  "))
    assert [request.tool for request in rig.say()] == ["send"] and rig.ran == [("send", "a")]


async def test_an_async_agent_sees_an_edit_without_blocking_its_loop(write):
    rig = Rig("middleware").make([call("send", to="a")], load_gate(write("default: ask\n")))
    write(GOOD)
    with blockbuster_ctx("langgraph_approval"):
        await soon(lambda: rig.gate.explain("send", {"to": "a"}).action == "run")
        await rig.agent.ainvoke({"messages": "Go."}, rig.config)
    assert rig.ran == [("send", "a")]


def test_a_rule_that_tightens_during_a_pause_beats_the_approval(write):
    rig = Rig("middleware").make([call("pay", amount=500)], load_gate(write(GOOD)))
    [request] = rig.say()
    write(GOOD.replace("10000", "100"))
    assert rig.send(request.approve()) == [] and rig.ran == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tools:\n  send: disabeld\n", "approval.yaml:2"),
        ("", "empty"),
        (GOOD[:-3], "middle of a line"),
        (None, "No such file"),
        ("policies: [{name: p, tools: send}]\n", "need a ledger"),
        ("tools: {sned: disabled}\n", "Did you mean 'send'"),
        ("channels: {finance: $NOT_SET_ANYWHERE}\n", "NOT_SET_ANYWHERE"),
    ],
)
def test_a_broken_edit_leaves_the_last_good_rules_loudly(write, caplog, text, cause):
    gate = load_gate(path := write(GOOD))
    gate.check(make_tools([]))
    good = gate.rules
    path.unlink() if text is None else write(text)
    assert gate.rules is good and gate.rules is good
    [message] = [r.getMessage() for r in caplog.records if r.levelname == "ERROR" and str(path) in r.getMessage()]
    assert cause in message and cause in gate.source.problem
    write("default: disabled\n")
    assert gate.rules.default == "disabled" and gate.source.problem is None


def test_a_save_in_progress_is_not_taken_for_the_whole(write):
    gate = load_gate(path := write(GOOD))
    with path.open("w") as file:
        file.write("tools:\n  send: allow\n")
        file.flush()
        rest = threading.Timer(0.02, lambda: (file.write("  pay: {deny_if: args.amount > 5}\n"), file.flush()))
        rest.start()
        assert gate.explain("pay", {"amount": 20000}).action == "refuse"
        rest.join()


def test_an_agent_that_drops_out_of_the_file_keeps_its_rules(write):
    gate = load_gate(write("default: allow\nagents: {sales: {default: disabled}}\n"), "sales")
    write("default: allow\nagents: {slaes: {default: disabled}}\n")
    assert gate.explain("send").action == "refuse" and "'sales'" in gate.source.problem


def test_the_rules_are_one_object_until_they_change(write):
    gate = load_gate(write(GOOD))
    first = gate.rules
    write(f"# A comment.\n{GOOD}")
    assert gate.rules is first


async def test_a_change_through_any_store_in_this_process_applies_at_once(write):
    gate = load_gate(path := write(GOOD))
    RuleFile(path).set_tool("send", "disabled")
    assert gate.explain("send").action == "refuse"
    assert store_of(gate).path == path and store_of(Gate()) is None
    with pytest.raises(ValueError, match="need a ledger"):
        store_of(gate).put_policy({"name": "p", "tools": "send"})
    assert "policies" not in store_of(gate).read().text


async def test_a_gate_follows_what_another_machine_saves_in_the_ledger(ledger):
    LedgerRules(ledger).write(GOOD)
    gate = load_gate(LedgerRules(ledger))
    Documents(ledger.database).add("default", 2, "policies: [{name: p, tools: send}]", "ann")
    await soon(lambda: gate.explain("send").policies)
    assert gate.ledger is ledger


def test_channels_come_from_the_environment_and_stay_current_in_place(write, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    gate = load_gate(write("channels:\n  finance: json://localhost/${TOKEN}\n"), channels={"ops": print})
    held = gate.channels
    assert held == {"finance": "json://localhost/s3cret", "ops": print}
    saved = store_of(gate).write("channels:\n  legal: [$TOKEN, 'json://localhost']\n")
    assert held == {"legal": ["s3cret", "json://localhost"], "ops": print} and "s3cret" not in repr(saved)


def test_the_watcher_ends_with_its_gate(write):
    before = set(threading.enumerate())
    gate = load_gate(write(GOOD))
    [watcher] = set(threading.enumerate()) - before
    del gate
    gc.collect()
    watcher.join(5)
    assert not watcher.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_keeps_following(write):
    gate = load_gate(write(GOOD))
    if (child := os.fork()) == 0:
        try:
            write("default: disabled\n")
            asyncio.run(soon(lambda: gate.rules.default == "disabled"))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
