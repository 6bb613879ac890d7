"""The terminal prompt."""

import io

import pytest

from langgraph_approval import Gate, Rule, pending, run_in_terminal
from langgraph_approval.testing import call
from tests.rig import Rig

A, B = call("send", to="a"), call("send", to="b")


@pytest.fixture
def typed(monkeypatch):
    def run(lines, script, gate=None):
        rig = Rig("middleware").make(script, gate)
        monkeypatch.setattr("sys.stdin", io.StringIO(lines))
        rig.result = run_in_terminal(rig.agent, {"messages": [("user", "Go.")]}, rig.config)
        return rig

    return run


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ("y\nYES\r\nn\n", "aa"),
        ("r\nn\n", "aa"),
        ("always\n", "aab"),
        ('e {"to": "c"}\nedit\n{"to": "d"}\nno\n', "cd"),
        ("\nmaybe\nyes but not now\nnope\ne [1]\nn\nn\nn\n", ""),
        ('e {"to": 5}\ny\nn\nn\n', "a"),
    ],
)
def test_each_answer_has_its_effect(typed, lines, sent):
    rig = typed(lines, [A, A, B])
    assert "".join(to for _, to in rig.ran) == sent and rig.result["messages"][-1].content == "Done."


def test_a_reason_reaches_the_model(typed):
    assert "Wrong list." in typed("n Wrong list.\n", [A]).told[0].content


def test_when_the_input_ends_the_rest_stays_pending(typed):
    rig = typed("y\n", [[A, B]])
    assert rig.ran == [("send", "a")] and [request.args for request in pending(rig.result)] == [{"to": "b"}]


def test_only_the_allowed_answers_are_offered(typed, capsys):
    typed("e\nr\nn\n", [A], Gate(tools={"send": Rule(decisions=["approve"], remember=False)}))
    assert capsys.readouterr().out.count("Run it? [y]es, [n]o <reason>: ") == 3


def test_control_characters_and_invisible_text_show_as_escapes(typed, capsys):
    typed("n\n", [call("send", to="a\x1b[2K\r\u202e\u200b", **{"x\n\x07": 1})])
    shown = capsys.readouterr().out
    assert r"a\u001b[2K\r\u202e\u200b" in shown and all(line.isprintable() for line in shown.split("\n"))
