"""An allowed call to the real filesystem server, against the adapters' default client and a hand-held connection."""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import ApprovalMiddleware, Gate, Server
from langgraph_approval.mcp import McpServers
from langgraph_approval.testing import ScriptedModel, call
from tests.mcp.kit import FILESYSTEM, node_server

HELD, DEFAULT = "hand-held connection, no gate", "adapters' default client, no gate"
SIZES = {"100 B": (100, 300), "1 MB": (1_000_000, 30)}
"""Each file's size, and how often it is read."""
DEFAULT_ROUNDS = 7


def reader(tools):
    return next(tool for tool in tools if tool.name.endswith("read_text_file"))


def alone(tool, path, *, sync=False):
    request = {**call(tool.name, path=str(path)), "id": "1", "type": "tool_call"}

    async def run():
        return tool.invoke(request) if sync else await tool.ainvoke(request)

    return run


def in_agent(tool, path, gate=None, *, sync=False):
    model = ScriptedModel([call(tool.name, path=str(path))])
    middleware, saver = [ApprovalMiddleware(gate)] if gate else [], InMemorySaver()
    agent = create_agent(model, [tool], middleware=middleware, checkpointer=saver)
    given = {"messages": ["Go."]}, {"configurable": {"thread_id": "1"}}

    async def run():
        saver.delete_thread("1")
        return (agent.invoke(*given) if sync else await agent.ainvoke(*given))["messages"][-2]

    return run


async def medians(runs, size, rounds):
    """Milliseconds. The contenders take turns in a random order, so that noise falls on all alike."""
    times = {name: [] for name in runs}
    # The default client starts a process for each call, which would slow whoever came next.
    order = [name for name in runs if name != DEFAULT] * rounds
    random.Random(0).shuffle(order)
    for name in [*runs, *order, *[DEFAULT] * DEFAULT_ROUNDS]:
        start = time.perf_counter()
        result = await runs[name]()
        times[name].append((time.perf_counter() - start) * 1000)
        assert len(result.text) == size, result.text[:200]
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def report(title, found):
    print(f"\n| {title} | ms | against hand-held | faster than the default client |\n|---|---|---|---|")
    for name, ms in found.items():
        print(f"| {name} | {ms:.2f} | {ms / found[HELD]:.2f}x | {found[DEFAULT] / ms:.0f}x |")


async def measure(folder):
    connections = {"files": node_server(FILESYSTEM, folder)}
    client, gate = MultiServerMCPClient(connections), Gate(servers={"files": Server(trusted=True)})
    async with client.session("files") as session, McpServers(connections) as servers:
        default, held = reader(await client.get_tools()), reader(await load_mcp_tools(session))
        ours = reader(await servers.tools())
        [gated] = gate.wrap([ours])
        for label, (size, rounds) in SIZES.items():
            (path := folder / "file.txt").write_text("x" * size)
            calls = {
                DEFAULT: alone(default, path),
                HELD: alone(held, path),
                "McpServers, gated": alone(gated, path),
                "McpServers, gated, sync": alone(gated, path, sync=True),
            }
            report(f"one call, {label}", await medians(calls, size, rounds))
            runs = {
                DEFAULT: in_agent(default, path),
                HELD: in_agent(held, path),
                "McpServers, gated": in_agent(ours, path, gate),
                "McpServers, gated, sync": in_agent(ours, path, gate, sync=True),
            }
            report(f"an agent's run with one call, {label}", await medians(runs, size, rounds))


def main():
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder).resolve()))


if __name__ == "__main__":
    main()
