import json
from decimal import Decimal
from pathlib import Path

import pytest
from langchain_core.tools import tool
from typer.testing import CliRunner

from langgraph_approval import Gate, Server, load_gate
from langgraph_approval.cli.rules import app
from langgraph_approval.config.review import unused
from langgraph_approval.gate.tools import Spec
from langgraph_approval.rules.call import ToolInfo
from langgraph_approval.testing import call
from tests.rig import WAYS, Rig

EXAMPLE = Path(__file__).parents[2] / "examples/approval.yaml"


def run(*words, code=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


@tool
def refund(amount: Decimal, note: str = "", pin: str = "") -> str:
    """Refund an amount."""
    return "Refunded."


TOOLS = [refund]


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """The name of a Python file that has `agent` and `load`."""
    monkeypatch.syspath_prepend(tmp_path)  # So that the command's own change to the path is undone.
    (path := tmp_path / "my_agent.py").write_text(
        "from tests.rig import Rig, WAYS\nfrom tests.config.test_commands import TOOLS\n"
        "globals().update({way: Rig(way).make([]).agent for way in WAYS})\n"
        "async def load():\n    return TOOLS\n"
    )
    return path


def test_check_names_each_mistake(write):
    assert "is valid" in run("check", EXAMPLE)
    path = write("tools:\n  a: alow\n")
    assert f"{path}:2: " in run("check", path, code=1)
    assert [problem["line"] for problem in run("check", path, "--json", code=1)["problems"]] == [2]
    assert "No such file" in run("check", path.with_name("other.yaml"), code=1)


@pytest.mark.parametrize("way", WAYS)
def test_check_holds_the_file_against_a_real_agent(write, tools, way):
    path = write("tools:\n  sned: disabled\n  zap_*: ask\n  pay: {allow_if: args.amout < 5}\n")
    report = run("check", path, "--tools", f"{tools}:{way}", "--json", code=1)
    first, second = (problem["message"] for problem in report["problems"])
    assert "Did you mean 'send'" in first and "Did you mean 'amount'" in second
    assert "The rule for 'zap_*' matches no tool." in report["notes"]
    assert {row["tool"]: row["state"] for row in report["tools"]} == {"look": "allow", "send": "ask", "pay": "ask"}


def test_explain(tools):
    def action(*words, agent="support"):
        return run("explain", EXAMPLE, *words, "--agent", agent, "--json")["action"]

    assert [action("refund", f'{{"amount": {n}}}') for n in (5, 500, 50000)] == ["run", "ask", "refuse"]
    assert action("refund", '{"amount": "5"}', "--tools", f"{tools}:load") == "run"
    assert action("refund", '{"amount": 500}', "--mode", "full_access") == "run"
    assert action("refund", '{"amount": 500}', "--unattended") == "refuse"
    assert [action(f"files_{name}", agent="research") for name in ("read_file", "move")] == ["run", "refuse"]
    assert "policy 'outgoing mail'" in run("explain", EXAMPLE, "send_mail", "--agent", "support")
    assert "name one" in run("explain", EXAMPLE, "search", code=1)
    assert "\x1b" not in run("explain", EXAMPLE, "a\x1b[2J", "--agent", "support")


def replay(path, ledger, *words):
    ledger.audit.backlog.flush()
    report = run("replay", path, "--ledger", ledger.database.name, "--json", *words)
    return report, [(d["tool"], d["before"], d["after"], d["calls"], d["uncertain"]) for d in report["differences"]]


def test_replay_shows_the_verdicts_that_would_differ(write, ledger):
    script = [call("look", query="x"), *(call("pay", amount=n) for n in (5, 5, 500, "x")), call("send", to="a")]
    gate = load_gate(path := write("mode: allow_same_arguments\n"), "sales", ledger=ledger)
    rig = Rig("middleware").make(script, gate)
    requests = rig.say()
    while requests:
        requests = rig.send(requests[0].approve())
    report, differences = replay(path, ledger)
    assert (report["calls"], report["asked_before"], differences) == (6, 3, [])

    write("tools: {pay: {allow_if: args.amount < 100}, look: disabled}\npolicies: [{name: mail, tools: send}]\n")
    report, differences = replay(path, ledger)
    assert sorted(differences) == [
        ("look", "run", "refuse", 1, None),
        ("pay", "ask", "run", 1, None),
        ("send", "ask", "ask (mail)", 1, None),
    ]
    assert "3 would differ" in run("replay", path, "--ledger", ledger.database.name, "--since", "1h")
    assert replay(write("mode: full_access\n"), ledger)[0]["asked_after"] == 0
    assert replay(write("agents: {other: {}}\n"), ledger)[0]["skipped"] == {"sales": 6}


def test_replay_says_when_the_record_is_not_enough(write, ledger, tools):
    gate = load_gate(write("tools: {refund: {state: allow, secret: pin}}\n"), ledger=ledger)
    Rig("middleware").make([call("refund", amount="5.5", note="x" * 30_000, pin="1234")], gate, TOOLS).say()

    def doubts(condition, *words):
        path = write(f"tools: {{refund: {{state: allow, deny_if: '{condition}'}}}}\n")
        return [each[-1] for each in replay(path, ledger, *words)[1]]

    assert "masked" in doubts('args.pin == "1234"')[0]
    assert "truncated" in doubts("size(args.note) > 25000")[0]
    assert doubts("args.amount > 100", "--tools", f"{tools}:load") == []
    assert doubts("args.amount > 5", "--tools", f"{tools}:load") == [None]


def test_push_pull_and_log(write, tmp_path):
    at, copy = ("--ledger", f"sqlite:///{tmp_path}/new.db"), tmp_path / "copy.yaml"
    assert "revision 1" in run("rules", "push", write("default: ask  # Kept.\n"), *at, "--by", "ann")
    run("rules", "pull", copy, *at)
    path = write("default: allow\n")
    assert run("rules", "push", path, *at, "--by", "bob", "--json")["revision"] == "2"
    assert "No change" in run("rules", "push", path, *at)
    assert "has changed" in run("rules", "push", copy, *at, "--revision", "1", code=1)
    assert "Unknown state" in run("rules", "push", write("default: alow\n"), *at, code=1)

    newest, oldest = run("rules", "log", *at, "--json")
    assert (newest["by"], oldest["by"]) == ("bob", "ann") and "+default: allow" in newest["diff"]
    assert run("rules", "pull", *at, "--revision", "1") == "default: ask  # Kept.\n"
    run("rules", "pull", copy, *at)
    assert copy.read_text() == "default: allow\n"
    assert "never pushed" in run("rules", "pull", path, *at, code=1) and "alow" in path.read_text()
    assert "no revision 9" in run("rules", "pull", *at, "--revision", "9", code=1)


def test_a_servers_rule_counts_as_used_only_if_the_gate_applies_it():
    written = dict.fromkeys(("drop", "db_drop", "dr*", "db_dr*", "other"), "disabled")
    profiles, tool = Gate(servers={"db": Server(tools=written)}).profiles, ToolInfo("db_drop", "db", "drop")
    noted = {note.split("'")[1] for note in unused(profiles, [Spec(tool)])}
    obeyed = {
        key for key in written if Gate(servers={"db": Server(tools={key: "disabled"})}).explain(tool).action == "refuse"
    }
    assert noted == written.keys() - obeyed and "other" in noted
