"""What the card shows is what runs, and an edit changes only what was edited."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from langgraph_approval import Approver, Gate, Inbox, Ledger, Policy, Rule
from langgraph_approval.rules.text import visible
from langgraph_approval.testing import call
from langgraph_approval.ui import values
from langgraph_approval.ui.card import card_data, edited_args
from tests.rig import Rig

TEXT = st.text(st.sampled_from('a \\"\n\r\t\x00\x7f]^-é\u200b\u202e\ufe0f\ud800😀\U000e0041'), max_size=12)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3))


@pytest.fixture(scope="module")
def asked():
    [request] = Rig("middleware").make([call("send", to="a")]).say()
    return request


@settings(max_examples=60)
@given(st.dictionaries(TEXT, JSON, min_size=1, max_size=3))
def test_each_field_reads_back_as_exactly_its_value_and_hides_nothing(asked, args):
    request = replace(asked, args=args, args_schema=None)
    fields = json.loads(json.dumps(card_data(request), ensure_ascii=False).encode())["args"]
    shown = "".join(piece for field in fields for piece in field["name"] + field["value"])
    assert visible(shown, keep="\n\t") == shown
    typed = {field["key"]: field.get("source", "".join(field["value"])) for field in fields}
    assert repr(edited_args(request, typed)) == repr(args)


@given(*[st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=8).map("\n".join)] * 2)
def test_a_diff_holds_both_texts_in_full(old, new):
    for text, other in ((old, "added"), (new, "removed")):
        assert "\n".join("".join(b["text"]) for b in values.diff(old, new) if b["change"] != other) == text


def test_old_and_new_text_are_compared_also_inside_a_list_of_edits(asked):
    args = {
        "old_string": "a",
        "new_string": "b",
        "older": "c",
        "newer": "d",
        "edits": [{"oldText": "", "newText": "e"}],
    }
    card = card_data(replace(asked, args=args, args_schema=None))
    assert [diff["name"] for diff in card["diffs"]] == ["old_string → new_string", "edits[0] oldText → newText"]
    assert [field["key"] for field in card["args"] if not field["in_diff"]] == ["older", "newer", "edits"]


@pytest.mark.parametrize("typed", ["NaN", "1e999", '{"a": 1, "a": 2}', "'a'", "", "[" * 100_000], ids=lambda t: t[:9])
def test_an_edit_that_would_not_arrive_as_typed_is_refused(asked, typed):
    with pytest.raises(ValueError, match="n is not valid JSON"):
        edited_args(replace(asked, args={"n": 1}), {"n": typed})


def test_an_edit_can_leave_an_argument_out_but_not_invent_one(asked):
    assert edited_args(replace(asked, args={"to": "a", "cc": "b"}), {"cc": None}) == {"to": "a"}
    with pytest.raises(ValueError, match="bcc is not an argument"):
        edited_args(asked, {"bcc": "c"})


def test_a_policy_request_shows_its_approvals_and_offers_each_viewer_only_what_they_may_do(tmp_path):
    ledger, bob = Ledger(f"sqlite:///{tmp_path}/ledger.db"), Approver("bob", {"legal"})
    policy = Policy(name="mail", tools=["send"], role="legal", approvals=2)
    gate = Gate(tools={"send": Rule(secret="to")}, ledger=ledger, policies=[policy])
    [waiting] = Rig("middleware").make([call("send", to="hunter2")], gate).say(approval_user="alice")
    request = Inbox(ledger).approve(waiting.id, by=bob).request
    card = card_data(request, bob)
    assert card["approvals"] == [{"policy": "mail", "role": "legal", "needed": 2, "by": ["bob"], "met": False}]
    assert "approve" not in card["decisions"] and "hunter2" not in json.dumps(card)
    assert card_data(request, Approver("alice", {"legal"}))["decisions"] == ["reject"]
    assert "approve" in card_data(request, Approver("carol", {"legal"}))["decisions"]
    with pytest.raises(ValueError, match="not an argument that can be edited"):
        edited_args(request, {"to": "x"})
