"""The gate in front of servers that others wrote."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools

from langgraph_approval import Gate, Server, SetupError, pending
from langgraph_approval.mcp import McpServers, bind_server
from langgraph_approval.testing import ScriptedModel, call
from tests.mcp.kit import FILESYSTEM, MEMORY, load, node_server
from tests.rig import Rig, build

pytestmark = pytest.mark.xdist_group("real-mcp-servers")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("real").resolve()


@pytest.fixture(scope="module")
def tools(root):
    memory = node_server(MEMORY, env={"MEMORY_FILE_PATH": str(root / "memory.jsonl")})
    with McpServers({"files": node_server(FILESYSTEM, root), "memory": memory}) as servers:
        yield load(servers)


@pytest.fixture
def note(root):
    (root / "note.txt").write_text("one")
    return root / "note.txt"


def test_reads_run_and_a_write_happens_once_and_only_if_approved(quick_rig, tools, note):
    # Each run of this edit would add one more "!".
    edit = call("files_edit_file", path=str(note), edits=[{"oldText": "one", "newText": "one!"}])
    gate = Gate(servers={"files": Server(trusted=True, tools={"move_file": "disabled"})})
    move = call("files_move_file", source=str(note), destination=f"{note}.moved")
    rig = quick_rig.make([call("files_read_text_file", path=str(note)), edit, edit, move], gate, tools)

    [request] = rig.say()
    assert (request.tool, request.server, rig.told[0].text) == ("files_edit_file", "files", "one")
    [request] = rig.send(request.reject())
    assert note.read_text() == "one"
    assert rig.send(request.approve()) == []
    rig.send(request.approve())

    assert note.read_text() == "one!"
    assert rig.told[-1].status == "error"
    assert all("files_move_file" not in bound and "files_edit_file" in bound for bound in rig.model.offered)


def test_the_memory_server_is_gated_alike(one_rig, tools, root):
    def create(name):
        return call("memory_create_entities", entities=[{"name": name, "entityType": "city", "observations": []}])

    gate = Gate(servers={"memory": Server(default="ask", tools={"read_graph": "allow", "delete_*": "disabled"})})
    script = [
        create("Oslo"),
        create("Lima"),
        call("memory_delete_entities", entityNames=["Lima"]),
        call("memory_read_graph"),
    ]
    rig = one_rig.make(script, gate, tools)
    [request] = rig.send(rig.say()[0].reject())
    assert not (root / "memory.jsonl").exists()
    assert rig.send(request.approve()) == []

    assert [json.loads(line)["name"] for line in (root / "memory.jsonl").read_text().splitlines()] == ["Lima"]
    assert rig.told[-1].artifact["structured_content"]["entities"][0]["name"] == "Lima"
    assert not [name for name in rig.model.offered[0] if name.startswith("memory_delete")]


@pytest.mark.parametrize(
    ("server", "read", "write"),
    [
        (Server(), "ask", "ask"),
        (Server(trusted=True), "run", "ask"),
        (Server(trusted=True, default="ask"), "ask", "ask"),
        (Server(default="allow", tools={"write_file": "ask"}), "run", "ask"),
        (Server(default="ask", tools={"write_file": "allow"}), "ask", "run"),
        (Server(default="disabled", tools={"read_*": "allow"}), "run", "refuse"),
        (Server(enabled=False, tools={"read_text_file": "allow"}), "refuse", "refuse"),
    ],
)
def test_agents_that_share_tools_each_have_their_own_defaults_and_overrides(one_rig, tools, note, server, read, write):
    calls = [call("files_read_text_file", path=str(note)), call("files_write_file", path=f"{note}.2", content="two")]
    Path(f"{note}.2").unlink(missing_ok=True)
    asked = [request.tool for request in one_rig.make([calls], Gate(servers={"files": server}), tools).say()]

    expected = {"files_read_text_file": read, "files_write_file": write}
    assert asked == [name for name, action in expected.items() if action == "ask"]
    assert {name for name in expected if name not in one_rig.model.offered[0]} == {
        name for name, action in expected.items() if action == "refuse"
    }
    assert Path(f"{note}.2").exists() == (write == "run")


def test_arguments_and_edits_must_fit_the_schema(one_rig, tools, note):
    script = [call("files_write_file", path=str(note)), call("files_write_file", path=str(note), content="two")]
    [request] = one_rig.make(script, Gate(), tools).say()
    assert '"content" is a required property' in one_rig.told[0].text

    [request] = one_rig.send(request.edit({"path": str(note), "content": 3}))
    assert "do not fit" in request.notice
    assert note.read_text() == "one"
    one_rig.send(request.edit({"path": str(note), "content": "three"}))
    assert note.read_text() == "three"


def test_errors_and_audio_reach_the_model_without_ending_the_run(one_rig, tools, root):
    (root / "sound.mp3").write_bytes(b"ID3")
    calls = [
        call("files_read_text_file", path=f"{root}/missing"),
        call("files_read_media_file", path=f"{root}/sound.mp3"),
    ]
    one_rig.make([calls], Gate(default="allow"), tools).say()
    missing, sound = one_rig.told
    assert (missing.status, "ENOENT" in missing.text) == ("error", True)
    assert "audio/mpeg" in sound.text


async def test_tools_that_the_user_loaded_get_the_same_treatment(root, note):
    rig = Rig("middleware")
    async with MultiServerMCPClient({"files": node_server(FILESYSTEM, root)}).session("files") as session:
        plain = await load_mcp_tools(session)
        prefixed = await load_mcp_tools(session, server_name="files", tool_name_prefix=True)
        with pytest.raises(SetupError, match="prefixed=True"):
            bind_server(prefixed, "files")
        for bound in bind_server(plain, "files"), bind_server(prefixed, "files", prefixed=True):
            note.write_text("one")
            model = ScriptedModel(
                [call("files_read_text_file", path=str(note)), call("files_write_file", path=str(note), content="two")]
            )
            gate = Gate(servers={"files": Server(trusted=True, tools={"move_file": "disabled"})})
            agent = build("middleware", gate, model, bound, rig.saver)
            config = {"configurable": {"thread_id": str(id(bound))}}
            [request] = pending(await agent.ainvoke({"messages": ["Go."]}, config))
            assert (request.tool, request.server, note.read_text()) == ("files_write_file", "files", "one")
            await agent.ainvoke(request.approve(), config)
            assert note.read_text() == "two"
            assert "files_move_file" not in model.offered[0]
    assert plain[0].name == "read_file"


def test_the_example_runs(root):
    command = node_server(FILESYSTEM)
    example = Path(__file__).parents[2] / "examples" / "mcp_filesystem.py"
    arguments = [sys.executable, example, command["command"], *command["args"]]
    ran = subprocess.run(arguments, input="y\nn\n", capture_output=True, text=True, check=True)
    assert "summary.txt: Two things to buy." in ran.stdout
    assert "list.txt: milk, eggs" in ran.stdout
