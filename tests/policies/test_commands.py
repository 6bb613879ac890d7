"""The approvers' commands."""

import json

import pytest
from typer.testing import CliRunner

from langgraph_approval.cli.app import app
from langgraph_approval.testing import call
from tests.policies.conftest import PAY, payments


@pytest.fixture
def run(desk, ledger_url):
    def command(*words, code=0):
        result = CliRunner().invoke(app, words, env={"APPROVAL_LEDGER": ledger_url}, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return command


def test_list_show_decide_and_audit(desk, run):
    first, second = desk.open(script=[[PAY, call("pay", amount=7)]]).ask()
    assert {each["id"] for each in run("list", "--role", "finance", "--json")} == {first.id, second.id}
    assert "amount: 50" in run("show", first.id) and first.id in run("list")
    assert "lacks the role" in run("approve", first.id, "--as", "bob", code=1)
    assert "JSON object" in run("approve", first.id, "--as", "bob", "--role", "finance", "--edit", "5", code=1)
    assert "next sweep" in run("approve", first.id, "--as", "bob", "--role", "finance", "--edit", '{"amount": 5}')
    assert run("reject", second.id, "--as", "bob", "--role", "finance", "--json")["request"]["status"] == "rejected"
    desk.sweep()
    assert desk.rig.ran == [("pay", 5)] and "No request" in run("list")
    assert [each["decision"] for each in run("audit", "--person", "bob", "--since", "1h", "--json")] == [
        "reject",
        "edit",
    ]
    assert run("audit", "--summary", "--json")["payments"]["asked"] == 2 and "payments" in run("audit", "--summary")
    assert len(run("audit", "--export", "csv").splitlines()) == 6
    assert "not a time" in run("audit", "--since", "yesterday", code=1)


def test_sweep_and_prune(desk, run, later):
    desk.open().ask()
    later(hours=2)
    assert run("sweep", "--json")["expired"] == 1
    assert run("prune", "--older-than", "90m", "--json") == {"deleted": 1}


def test_hostile_arguments_stay_text(desk, run):
    [request] = desk.open(payments(tools="send"), script=[call("send", to="[red]\x1b[2J\u202e")]).ask()
    for output in (run("list"), run("show", request.id), run("audit")):
        assert r"[red]\u001b[2J\u202e" in output and "\x1b" not in output


def test_a_mistyped_path_is_an_error_and_not_an_empty_queue(tmp_path):
    result = CliRunner().invoke(app, ["list", "--ledger", f"sqlite:///{tmp_path}/typo.db"])
    assert result.exit_code == 1 and "There is no ledger" in result.output and not list(tmp_path.iterdir())
