"""`within`, held against where the system really puts a file."""

import os
from pathlib import Path

import pytest
from hypothesis import example, given, settings, strategies as st

from langgraph_approval import Gate, Rule, within


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = (
        tmp_path_factory.mktemp("paths").resolve() / "1/2/3/4/5/6"
    )  # Deep, so that `..` stays in the temporary folder.
    for folder in ("work/a/b", "work-old/a", "outside/a"):
        (top / folder).mkdir(parents=True)
    links = {"work/out": "../outside", "work/deep": "a/b", "work/loop": "loop", "outside/in": "../work/a"}
    for link, target in (links | {"work/dangling": "../outside/new", "alias": "work"}).items():
        (top / link).symlink_to(target)
    return top


STEPS = ["..", "..", ".", "", "a", "b", "work", "work-old", "outside", "out", "deep", "loop", "in", "dangling", "alias"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(STEPS), max_size=5))
@example(["loop", "..", "out"])
@example(["deep", "..", ".."])
def test_it_agrees_with_where_a_write_lands(top, steps):
    path = "/".join([str(top / "work"), *steps, "probe"])
    answer, landed = within(path, top / "work"), []
    for spelling in (path, os.path.normpath(path)):
        try:
            Path(spelling).touch()
        except OSError:
            continue
        landed.append(any("probe" in names for _, _, names in os.walk(top / "work")))
        os.unlink(spelling)
    if len(landed) == 2:
        assert answer == all(landed)
    else:
        assert not answer or all(landed)


@pytest.mark.parametrize(
    ("path", "inside"),
    [("work", True), ("work/new/deeper", True), ("alias/a", True), ("outside/in/x", True), ("work/a/../x", True),
     ("work-old/x", False), ("work/..", False), ("work/out/x", False), ("work/dangling", False),
     ("work/out/../x", False), ("work/loop/x", False), ("work/a\0", False), ("work/" + "a/" * 3000, False)],
    ids=lambda value: repr(value)[:30],
)  # fmt: skip
def test_known_cases(top, path, inside):
    assert within(f"{top}/{path}", top / "work") is inside
    assert within(f"{top}/{path}", [top / "nowhere", f"{top}/alias/"]) is inside


def test_relative_paths_start_at_the_working_directory(top, monkeypatch):
    monkeypatch.chdir(top / "work")
    monkeypatch.setenv("HOME", str(top / "outside"))
    assert all(within(path, ".") for path in ("a/x", "a/$slug.tsx", "a/it's ", "a/file:1"))
    elsewhere = ("../x", "~/x", "", "$HOME/x", " /etc/x", "'/etc/x'", ".. ", "file:/etc/x", "s3://bucket/x")
    assert [path for path in elsewhere if within(path, ".")] == []


def test_a_path_in_doubt_takes_the_stricter_side_of_any_condition(top):
    rules = {
        "write": Rule("ask", allow_if=f'within(args.path, "{top}/work")'),
        "read": Rule("allow", deny_if=f'within(args.path, "{top}/work")'),
    }
    args = {"path": f"{top}/work/out/../x"}
    assert [Gate(tools=rules).explain(tool, args).action for tool in rules] == ["ask", "refuse"]
