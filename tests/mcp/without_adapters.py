"""Tools from `langchain.mcp`, which cannot be installed beside the adapters. The main suite does not collect this.

In an environment with `langchain[mcp]`: pytest --noconftest tests/mcp/without_adapters.py
"""

from importlib.util import find_spec

import pytest
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import ApprovalMiddleware, Gate, Server, SetupError, pending
from langgraph_approval.mcp import bind_server
from langgraph_approval.testing import ScriptedModel, call
from tests.node import npm_package

CONFIG = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def files(tmp_path):
    script = npm_package("@modelcontextprotocol/server-filesystem@2026.8.31") / "dist" / "index.js"
    return {"command": "node", "args": [str(script), str(tmp_path)]}


def test_mcp_servers_names_its_extra():
    assert find_spec("langchain_mcp_adapters") is None
    with pytest.raises(ModuleNotFoundError, match=r"langgraph-approval\[mcp\]"):
        from langgraph_approval.mcp import McpServers  # noqa: F401


async def test_reads_run_writes_ask_and_disabled_tools_are_never_bound(files, tmp_path):
    (note := tmp_path / "note.txt").write_text("one")
    edit = call("files_edit_file", path=str(note), edits=[{"oldText": "one", "newText": "one!"}])
    unfit, move = call("files_write_file", path=str(note)), call("files_move_file", source=str(note), destination="b")
    model = ScriptedModel([call("files_read_text_file", path=str(note)), unfit, move, edit, edit])
    gate = Gate(servers={"files": Server(trusted=True, tools={"move_file": "disabled"})})
    async with MCPAdapter({"mcpServers": {"files": files}}) as adapter:
        tools = bind_server(await adapter.list_tools(), "files")
        agent = create_agent(model, tools, middleware=[ApprovalMiddleware(gate)], checkpointer=InMemorySaver())

        [request] = pending(await agent.ainvoke({"messages": ["Go."]}, CONFIG))
        read, unfit, move = (message.text for message in model.seen[-1] if message.type == "tool")
        assert (read, "do not fit" in unfit, "is disabled" in move) == ("one", True, True)
        [request] = pending(await agent.ainvoke(request.reject(), CONFIG))
        assert (request.server, note.read_text()) == ("files", "one")
        for _ in range(2):
            await agent.ainvoke(request.approve(), CONFIG)

    assert note.read_text() == "one!"
    assert "files_move_file" not in model.offered[0]
    [read] = [tool for tool in tools if tool.name == "files_read_text_file"]
    assert Gate(servers={"files": Server()}).explain(read, {"path": "a"}).action == "ask"


async def test_names_that_its_client_prefixed_keep_their_rules(files):
    async with MCPAdapter({"mcpServers": {"files": files, "more": files}}) as adapter:
        theirs = [tool for tool in await adapter.list_tools() if tool.name.startswith("files_")]
        with pytest.raises(SetupError, match="prefixed=True"):
            bind_server(theirs, "files")
        gate = Gate(servers={"files": Server(default="disabled", tools={"list_allowed_directories": "allow"})})
        [tool] = gate.wrap(bind_server(theirs, "files", prefixed=True))
        assert tool.name == "files_list_allowed_directories"
        assert "Allowed directories" in str(await tool.ainvoke({}))
