"""The manual's examples run, its links lead somewhere, and its schemas are the code's."""

import ast
import asyncio
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from pydantic import TypeAdapter

import langgraph_approval
from langgraph_approval.gate import wire
from langgraph_approval.testing import call
from tests.rig import Rig

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if "```python\n" in p.read_text("utf-8")], ids=lambda p: p.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(text):
            language, options, code = block.groups()
            if title := re.search(r'title="(.+)"', options):
                Path(title[1]).write_text(code, "utf-8")
            elif language == "python" and "notest" not in options:
                in_place = "\n" * (text.count("\n", 0, block.start()) + 1) + code
                result = eval(compile(in_place, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
                if inspect.iscoroutine(result):
                    runner.run(result)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_the_tests_that_a_page_names_exist(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)]
    assert [link for link in links if not link.exists()] == []
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize(("name", "kind"), [("prompt", wire.Prompt), ("decision", wire.Decision)])
def test_the_published_schemas_are_current(name, kind):
    assert json.loads((ROOT / f"docs/schemas/{name}.json").read_text()) == TypeAdapter(kind).json_schema()


def test_a_real_interrupt_and_its_answer_fit_the_published_schemas():
    rig = Rig("middleware")
    [request] = rig.make([call("send", to="a")]).say()
    values = {"prompt": rig.result["__interrupt__"][0].value, "decision": request.edit({}).resume[request.id]}
    for name, value in values.items():
        schema = json.loads((ROOT / f"docs/schemas/{name}.json").read_text())
        assert jsonschema_rs.is_valid(schema, value) and value.keys() <= schema["properties"].keys()


def test_the_names_that_type_checkers_see_are_those_that_load():
    nodes = ast.walk(ast.parse(inspect.getsource(langgraph_approval)))
    declared = {
        each.name
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for each in node.names
        if each.asname == each.name
    }
    assert declared == {name for name in dir(langgraph_approval) if getattr(langgraph_approval, name)}


def test_importing_the_package_imports_no_extra_and_a_missing_one_names_its_command():
    program = """
import sys, langchain.agents
before = set(sys.modules)
from langgraph_approval import *
print(sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
sys.modules["sqlalchemy"] = None
from langgraph_approval import Ledger
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "['langchain_core', 'langgraph_approval']\n"
    assert "pip install 'langgraph-approval[ledger]'" in result.stderr
