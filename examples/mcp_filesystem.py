"""An agent on the real filesystem server, in a temporary folder: reads run, writes ask, and moving is off.

It needs Node and no API key. Arguments, if given, replace the `npx` command that starts the server.

    python examples/mcp_filesystem.py
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import ApprovalMiddleware, Gate, Server, run_in_terminal
from langgraph_approval.mcp import McpServers
from langgraph_approval.testing import ScriptedModel, call

NPX = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31"]

# Trusted, so the tools that the server marks read-only run without asking.
gate = Gate(servers={"files": Server(trusted=True, tools={"move_file": "disabled"})})


def main(folder: Path) -> None:
    (folder / "list.txt").write_text("milk, eggs")
    model = ScriptedModel(  # Put your own model here.
        [
            call("files_read_text_file", path=str(folder / "list.txt")),
            call("files_write_file", path=str(folder / "summary.txt"), content="Two things to buy."),
            call("files_write_file", path=str(folder / "list.txt"), content=""),
        ]
    )
    command, *args = sys.argv[1:] or NPX
    # The first start includes the download.
    with McpServers({"files": {"command": command, "args": [*args, str(folder)]}}, timeout=120) as servers:
        tools = asyncio.run(servers.tools())
        status = servers.status()["files"]
        if status.error:
            sys.exit(status.error)
        print(f"files is {status.state}, with {len(status.tools)} tools.")
        agent = create_agent(model, tools, middleware=[ApprovalMiddleware(gate)], checkpointer=InMemorySaver())
        run_in_terminal(agent, {"messages": ["Sum up my list, then clear it."]}, {"configurable": {"thread_id": "1"}})

    print("\nOn disk:")
    for path in sorted(folder.iterdir()):
        print(f"  {path.name}: {path.read_text()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
