"""The examples do what they say."""

import io
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "typed", "prompts", "lines"),
    [
        (
            "quickstart",
            "y\ny\n",
            2,
            ["offered: read_file, write_file\n", "A grant", "'list.txt': 'milk, eggs'", "'todo.txt': "],
        ),
        ("quickstart", "y\nn\n", 2, ["'list.txt': 'milk'\n", "Refused: 'delete_file'"]),
        ("quickstart", "n\nn\nn\n", 3, ["On disk now:\n  'todo.txt'"]),
        ("quickstart", "", 1, ["stays paused", "On disk now:\n  'todo.txt'"]),
        ("own_graph", "", 0, ["Sent to ops@example.com.\n<end>"]),
        ("wrapped_tools", "", 0, ["Refunded 20.\nrefund needs approval", "Refunded 450."]),
        ("deep_agent", "", 0, ["general-purpose wants to run write_file.\nFiles: ['/notes.txt']"]),
    ],
)
def test_an_example(name, typed, prompts, lines, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    output = capsys.readouterr().out + "<end>"
    assert output.count("Run it?") == prompts and [line for line in lines if line not in output] == []


def test_the_refund_example_in_two_processes(tmp_path):
    options = {"cwd": tmp_path, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, EXAMPLES / "refunds.py"], **options) as ann:
        try:
            small, waiting, request = (ann.stdout.readline() for _ in range(3))
            assert small == "Refunded 20 on order A-17.\n" and "finance" in waiting
            bob = [
                "approve",
                request.split()[1],
                "--as",
                "bob",
                "--role",
                "finance",
                "--ledger",
                "sqlite:///approvals.db",
            ]
            subprocess.run([sys.executable, "-m", "langgraph_approval.cli", *bob], check=True, **options)
            assert ann.stdout.read() == "Refunded 900 on order B-42.\nThe model was told: 'Refunded.'\n"
        finally:
            ann.kill()
