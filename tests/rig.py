"""One agent behind any of the three ways in, sync or async, driven through the same few methods."""

import asyncio
import sqlite3
import uuid
from typing import Annotated

import aiosqlite
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_approval import ApprovalMiddleware, ApprovalNode, ApprovalState, Gate, declare, pending
from langgraph_approval.testing import ScriptedModel

WAYS = ("middleware", "node", "wrapper")


def build(way, gate, model, tools, saver, *, state=ApprovalState, context_schema=None, middleware=(), **node_options):
    """A compiled agent. `middleware` goes outside the gate, and `node_options` to the tools node's `add_node`."""
    if way == "middleware":
        stack = [*middleware, ApprovalMiddleware(gate)]
        return create_agent(model, tools, middleware=stack, checkpointer=saver, context_schema=context_schema)

    def think(state):
        return {"messages": [model.bind_tools(gate.visible(tools)).invoke(state["messages"])]}

    builder = StateGraph(state, context_schema=context_schema)
    builder.add_node("model", think)
    builder.add_node(
        "tools", ApprovalNode(gate, tools) if way == "node" else ToolNode(gate.wrap(tools)), **node_options
    )
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    return builder.compile(checkpointer=saver)


def make_tools(ran):
    """`look` is declared read-only. Each tool appends what it received to `ran`."""

    @tool
    def look(query: str) -> str:
        """Look something up."""
        ran.append(("look", query))
        return f"found {query}"

    @tool
    def send(to: str) -> str:
        """Send a message."""
        ran.append(("send", to))
        return f"sent to {to}"

    @tool
    def pay(amount: Annotated[float, "In euros."]) -> str:
        """Pay an amount."""
        ran.append(("pay", amount))
        return f"paid {amount:g}"

    return [declare(look, effect="read"), send, pay]


def assert_valid_history(messages):
    """As the model providers demand: each call has exactly one result, before any other message."""
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting, f"a result without a call: {message!r}"
            waiting.remove(message.tool_call_id)
            continue
        assert not waiting, f"calls without a result: {waiting}"
        if isinstance(message, AIMessage):
            waiting = [call["id"] for call in message.tool_calls]
            assert all(waiting) and len(set(waiting)) == len(waiting), f"unusable call ids: {waiting}"
    assert not waiting, f"calls without a result: {waiting}"


class Rig:
    def __init__(self, way, is_async=False, path=None):
        """`path` is a SQLite file. Without it, checkpoints are kept in memory."""
        self.way, self.is_async, self.path = way, is_async, path
        self.ran = []
        self.tools = make_tools(self.ran)
        self.config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        self._runner = asyncio.Runner() if is_async else None
        self.saver = self._open() if path else InMemorySaver()

    def _open(self):
        if not self.is_async:
            connection = sqlite3.connect(self.path, check_same_thread=False)
            connection.execute("PRAGMA synchronous=OFF")
            return SqliteSaver(connection)

        async def connect():
            connection = await aiosqlite.connect(self.path)
            await connection.execute("PRAGMA synchronous=OFF")
            return AsyncSqliteSaver(connection)

        return self.wait(connect())

    def _close(self):
        if self.path:
            self.wait(self.saver.conn.close()) if self.is_async else self.saver.conn.close()

    def close(self):
        self._close()
        if self._runner:
            self._runner.close()

    def wait(self, coroutine):
        return self._runner.run(coroutine)

    def make(self, script, gate=None, tools=(), **options):
        """Build the agent, with `tools` beside the standard three."""
        self.model, self._extra, self._options = ScriptedModel(script), list(tools), options
        return self.redeploy(gate or Gate())

    def redeploy(self, gate=None, tools=None):
        """Build the agent anew over the same checkpoints, as a restart does."""
        if self.path and hasattr(self, "agent"):
            self._close()
            self.saver = self._open()
        self.gate = gate or self.gate
        self._extra = self._extra if tools is None else tools
        self.agent = build(self.way, self.gate, self.model, self.tools + self._extra, self.saver, **self._options)
        return self

    def call(self, method, *args, **options):
        """Call a method of the graph, or its async twin."""
        if self.is_async:
            return self.wait(getattr(self.agent, f"a{method}")(*args, **options))
        return getattr(self.agent, method)(*args, **options)

    def send(self, given, config=None, *, context=None, durability=None, **configurable):
        config = config or self.config
        config = {**config, "configurable": config["configurable"] | configurable}
        self.result = self.call("invoke", given, config, context=context, durability=durability)
        for messages in self.model.seen:
            assert_valid_history(messages)
        return pending(self.result)

    def say(self, text="Go.", state=None, **options):
        """Send a user message, and return the requests that are pending afterwards."""
        return self.send({"messages": [HumanMessage(text)], **(state or {})}, **options)

    def stream(self, given, **options):
        if not self.is_async:
            return list(self.agent.stream(given, self.config, **options))

        async def collect():
            return [chunk async for chunk in self.agent.astream(given, self.config, **options)]

        return self.wait(collect())

    @property
    def snapshot(self):
        return self.call("get_state", self.config)

    @property
    def told(self):
        """The tool results that the model was last given."""
        return [message for message in self.model.seen[-1] if isinstance(message, ToolMessage)]
