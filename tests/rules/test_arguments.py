"""When two sets of arguments are the same."""

import json
from datetime import date

import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel, Field, SecretStr

from langgraph_approval.rules.arguments import MAX_DEPTH, ArgumentError, check_limits, digest, plain
from langgraph_approval.rules.text import visible

leaves = st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, "", "1", "a", "s1:a", 2**53, 2**53 + 1, float(2**53)])
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from("ab"), v), max_leaves=4
)


def same(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


@given(st.lists(values, min_size=8, max_size=8))
def test_digests_are_equal_exactly_when_the_values_are(found):
    found += [json.loads(json.dumps(each, sort_keys=True)) for each in found]
    for a in found:
        for b in found:
            assert (digest(a) == digest(b)) == same(a, b)


class Login(BaseModel):
    password: SecretStr = SecretStr("")
    hidden: int = Field(0, exclude=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, "1"),
        (1, True),
        ([1, 2], [2, 1]),
        (["ab", ""], ["a", "b"]),
        (2**53, 2**53 + 1),
        ("\u00e9", "e\u0301"),
        (date(2027, 1, 1), "2027-01-01"),
        (Login(password="a"), Login(password="b")),
        (Login(hidden=1), Login(hidden=2)),
    ],
)
def test_these_differ(a, b):
    assert digest(plain(a)) != digest(plain(b))


def test_the_limits_are_where_they_are_stated():
    value = 1
    for _ in range(MAX_DEPTH):
        value = {"a": value}
    check_limits(value)
    with pytest.raises(ArgumentError, match="deep"):
        check_limits({"a": value})
    with pytest.raises(ArgumentError, match="values"):
        check_limits({"a": [0] * 1_000_000})


def test_invisible_characters_become_escapes_and_ordinary_text_stays():
    assert (
        visible("a\x1b[2J\r\u202e\u200b\u00a0\ufe0f\U000e0041\x9b") == r"a\x1b[2J\r\u202e\u200b\xa0\ufe0f\U000e0041\x9b"
    )
    assert visible("Grüße, 世界 🙂") == "Grüße, 世界 🙂"
