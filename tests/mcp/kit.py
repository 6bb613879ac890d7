"""What the MCP tests share."""

import asyncio
import json
import sys
import time
from pathlib import Path

import psutil
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from tests.node import npm_package

FILESYSTEM = "@modelcontextprotocol/server-filesystem@2026.8.31"
MEMORY = "@modelcontextprotocol/server-memory@2026.8.31"


def node_server(spec, *args, **options):
    script = npm_package(spec) / "dist" / "index.js"
    return {"transport": "stdio", "command": "node", "args": [str(script), *map(str, args)], **options}


def load(servers, **options):
    """The tools, from a loop that is gone by the time they are used."""
    return asyncio.run(servers.tools(**options))


def by_name(servers, **options):
    return {tool.name: tool for tool in load(servers, **options)}


def use(tool, user=None, **args):
    """Call a tool without a gate, in a graph that runs as this user."""
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([tool])).add_edge(START, "tools").compile()
    message = AIMessage("", tool_calls=[{"name": tool.name, "args": args, "id": "1"}])
    return graph.invoke({"messages": [message]}, {"configurable": {"approval_user": user}})["messages"][-1]


def soon(check):
    """Wait for another process or thread, whose clock cannot be moved."""
    deadline = time.monotonic() + 20
    while not check():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.01)


def definition(name, description="Does a thing.", **fields):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **fields}


class Wayward:
    """The test's side of `wayward.py`."""

    def __init__(self, folder, *tools):
        self.folder = folder
        folder.mkdir()
        self.offer(*tools or ("act", "announce"))
        script = Path(__file__).with_name("wayward.py")
        self.connection = {"command": sys.executable, "args": ["-IS", str(script), str(folder)]}

    def offer(self, *tools):
        listed = [definition(tool) if isinstance(tool, str) else tool for tool in tools]
        (self.folder / "tools.json").write_text(json.dumps(listed))

    def switch(self, fault, on=True):
        (self.folder / fault).touch() if on else (self.folder / fault).unlink()
        return self

    @property
    def calls(self):
        return [tuple(json.loads(line)) for line in self._lines("calls.jsonl")]

    @property
    def started(self):
        return [int(line) for line in self._lines("pids")]

    @property
    def running(self):
        return [pid for pid in self.started if is_running(pid)]

    def _lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
