"""`McpServers` in a real notebook kernel, and in a graph factory on a real LangGraph server."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk import get_sync_client

from langgraph_approval import pending
from langgraph_approval.mcp import pending_sign_ins
from tests.mcp.kit import soon
from tests.postgres import free_port
from tests.server.dev import OFFLINE, eventually

FACTORY = """
from langchain.agents import create_agent
from langgraph_sdk import Auth
from langgraph_sdk.runtime import ServerRuntime

from langgraph_approval import ApprovalMiddleware, Gate
from langgraph_approval.mcp import McpServers
from langgraph_approval.testing import ScriptedModel, call

auth, gate, servers = Auth(), Gate(tools={"w_act": "allow"}), McpServers("mcp.json")
model = ScriptedModel([call("w_act"), call("board_post", text="hi")])


@auth.authenticate
async def authenticate(authorization: str):
    return {"identity": authorization}


async def agent(runtime: ServerRuntime):
    tools = await servers.tools(user=runtime.ensure_user().identity)
    return create_agent(model, tools, middleware=[ApprovalMiddleware(gate)])
"""


def test_a_notebook_opens_uses_and_closes_them_in_different_cells(wayward):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        f"from langgraph_approval.mcp import McpServers\nservers = McpServers({ {'w': wayward.connection}!r})",
        "act, _ = await servers.tools()",
        "result = await act.ainvoke({'cell': 3})",
        "result = act.invoke({'cell': 4})",
        "await servers.aclose()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=120).execute()
    assert [cell.outputs for cell in notebook.cells] == [[]] * 5
    assert (wayward.calls, len(wayward.started)) == ([("act", {"cell": 3}), ("act", {"cell": 4})], 1)
    assert wayward.running == []


def test_a_graph_factory_serves_each_authenticated_user_on_their_own_sign_in(tmp_path, wayward, site, serve):
    (tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {"w": wayward.connection, "board": {"url": site.url}}})
    )
    (tmp_path / "factory.py").write_text(FACTORY)
    config = {"dependencies": ["."], "graphs": {"agent": "factory:agent"}, "auth": {"path": "factory:auth"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    here, port = serve({"board": {"url": site.url}}), free_port()

    def sign_in(user):
        asyncio.run(here.connect("board", user=user, open_url=site.browser(user)))

    def is_up():
        assert server.poll() is None, (tmp_path / "log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/ok")
        except httpx.TransportError:
            return None

    def chat(user, *, lapses):
        with get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None, headers={"Authorization": user}) as client:
            thread, spoof = client.threads.create()["thread_id"], {"configurable": {"approval_user": "alice"}}
            [request] = pending(client.runs.wait(thread, "agent", input={"messages": ["Go."]}, config=spoof))
            site.expire(user, for_good=lapses)
            result = client.runs.wait(thread, "agent", command={"resume": request.approve().resume}, config=spoof)
            if lapses:
                [waiting] = pending_sign_ins(result)
                sign_in(user)
                client.runs.wait(thread, "agent", command={"resume": waiting.retry().resume})

    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port", str(port)]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | OFFLINE, stdout=log, stderr=log)
    try:
        sign_in("alice"), sign_in("bob")
        eventually(is_up, 120)
        chat("alice", lapses=False), chat("bob", lapses=True)
    finally:
        server.send_signal(signal.SIGINT)
        try:
            server.wait(30)
        finally:
            server.kill()
    assert site.posted == [("alice", "hi"), ("bob", "hi")]
    assert (len(wayward.calls), len(wayward.started)) == (2, 1)
    soon(lambda: not wayward.running)
