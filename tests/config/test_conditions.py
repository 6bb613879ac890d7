from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from langgraph_approval import Call, Gate, Rule
from langgraph_approval.config.cel import arguments_in, compile_condition
from langgraph_approval.testing import call


@pytest.mark.parametrize(
    ("source", "value", "holds"),
    [
        ("args.a < 100", 99.5, True),
        ("args.a < 100.5", 101, False),
        ("args.a in [1, 2]", 1.0, True),
        ("args.a > 10000", 2**70, True),
        ("args.a > 10000", float("inf"), True),
        ("args.a == 9007199254740993", 9007199254740992, False),
        ("args.a < 100", Decimal("99.99"), True),
        ('args.a.endsWith(".md")', Path("x/y.md"), True),
        ('timestamp(args.a) < timestamp("2030-01-01T00:00:00Z")', datetime(2029, 1, 1, tzinfo=UTC), True),
        ('duration(args.a) < duration("1h")', timedelta(minutes=5), True),
        ('args.a.all(m, m.to.lowerAscii().endsWith("@example.com"))', [{"to": "A@Example.com"}], True),
        ("size(args.a) == 1", "é", True),
        ("has(args.b) && args.b > 1", 1, False),
        ("args.a == null", None, True),
        ('args.a.matches("^(a+)+$")', "a" * 5000 + "b", False),
        ('tool == "t" && agent == "sales" && user == "ann" && server == ""', 1, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values_compare_as_people_expect(source, value, holds):
    assert compile_condition(source)(Call("t", {"a": value}, agent="sales", user="ann")) is holds


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("args.missing < 1", 1),
        ("args.a < 100", "5"),
        ("args.a < 100", None),
        ("args.a < 100", True),
        ("args.a < 100", Decimal("NaN")),
        ("args.a < 100", -(10**400)),
        ("args.a", "yes"),
        ("1 / args.a > 0", 0),
        ('args.a == "ok"', "ok\0evil"),
        ('"ok" in args.a', ["ok\0evil"]),
        ('args.a != "x"', "\ud800"),
        ('runs_only(args.a, ["ls"])', "ls\0; evil"),
        ('runs_only(args.a, ["ls"])', ["ls"]),
        ('within(args.a, "/")', 5),
        ("args.a.all(x, x < 5)", [1] * 20_000),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_one_that_cannot_be_evaluated_never_allows_and_says_so(source, value):
    gate = Gate(tools={"a": Rule("ask", allow_if=source), "d": Rule("allow", deny_if=source)})
    for tool, action in (("a", "ask"), ("d", "refuse")):
        verdict = gate.explain(tool, {"a": value})
        assert verdict.action == action and "could not be evaluated" in verdict.reason


def test_an_unreadable_argument_matters_only_if_the_condition_looks_at_it():
    assert compile_condition("args.a == 1")(Call("t", {"a": 1, "content": "\0"})) is True


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("arg.amount < 1", "Did you mean 'args'"),
        ("amount < 1", "args.amount"),
        ('witin(args.p, "/")', "Did you mean 'within'"),
        ('args.p.startswith("x")', "Did you mean 'startsWith'"),
        ("len(args.p) > 1", "Did you mean 'size'"),
        ("args.a > 1 and args.b", "&&"),
        ("args.a == True", "Did you mean 'true'"),
        ("args.a = 1", "Compare with =="),
        ("args.a == “x”", "curly quotes"),
        ("within(args.p)", "within"),
        ("user == null", 'is "", not null'),
        ("size(args)", "not true or false"),
        ("args.a <", "column 9"),
        (" ", "such as"),
        ("(" * 500 + "true" + ")" * 500, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_condition_is_refused_with_its_remedy(source, remedy):
    with pytest.raises(ValueError) as refusal:
        compile_condition(source)
    assert remedy in str(refusal.value)


def test_the_arguments_that_a_condition_names():
    assert arguments_in('args.to.endsWith("args.x") && args["cc"] == "" // args.y') == {"to", "cc"}
    assert arguments_in("args.exists(k, true)") == arguments_in("size(args) > 1") == {None}


def test_threads_can_share_a_condition():
    condition = compile_condition('runs_only(args.c, "ls") && within(args.p, "/")')
    calls = [Call("t", {"c": "ls" if number % 2 else "evil", "p": "/x"}) for number in range(400)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(condition, calls)) == [False, True] * 200


def test_it_sees_the_arguments_as_the_tool_will_get_them(quick_rig):
    gate = Gate(tools={"pay": Rule("ask", allow_if='args.amount < 100 && user == "ann"')})
    [request] = quick_rig.make([call("pay", amount="13"), call("pay", amount="1e3")], gate).say(approval_user="ann")
    assert quick_rig.ran == [("pay", 13.0)] and "does not hold" in request.reason
