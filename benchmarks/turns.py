"""The CPU that one model turn costs, for an ungated agent, for stock and for each way in."""

import asyncio
import gc
import random
import statistics
import tempfile
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from langgraph_approval import ApprovalMiddleware, ApprovalNode, ApprovalState, Gate, Ledger, Policy, pending, resume
from langgraph_approval.testing import ScriptedModel, call

BASELINES = {
    "stock batched": "agent",
    "stock per_call": "agent",
    "empty middleware": "agent",
    "middleware": "agent",
    "node": "graph",
    "wrapper": "graph",
    "with ledger": "agent",
}
"""Each contender, and the ungated agent that it is measured against."""


@tool
def search(query: str) -> str:
    """Search."""
    return "found"


@tool
def send(query: str) -> str:
    """Send."""
    return "sent"


class Empty(AgentMiddleware):
    """The floor for any middleware that wraps model and tool calls."""

    def wrap_model_call(self, request, handler):
        return handler(request)

    wrap_tool_call = awrap_model_call = awrap_tool_call = wrap_model_call


@dataclass
class Load:
    """A conversation of `turns` model turns, each with `calls` calls of one tool."""

    tool: str = "search"
    calls: int = 1
    turns: int = 5
    repeat: bool = False
    """Every call has the same arguments, and our first approval is remembered."""
    size: int = 20
    tools: int = 2
    history: int = 0
    grants: int = 0
    contenders: list[str] = field(default_factory=lambda: list(BASELINES))


class Runner:
    def __init__(self, load, saver, ledger, is_async):
        self.load, self.saver, self.ledger, self.is_async = load, saver, ledger, is_async
        spare = [StructuredTool.from_function(search.func, name=f"spare_{n}") for n in range(load.tools - 2)]
        self.tools = [search, send, *spare]
        self.rules = {"search": "allow", "send": "ask"} | {each.name: "ask" for each in spare}
        self.turn = 0
        self.model = ScriptedModel(self.reply)
        names = {*load.contenders, *(BASELINES[name] for name in load.contenders)}
        self.agents = {name: self.build(name) for name in sorted(names)}

    def reply(self, _):
        self.model.seen.clear()
        load, self.turn = self.load, self.turn + 1
        if self.turn > load.turns:
            return "Done."
        return [
            call(load.tool, query=f"{0 if load.repeat else self.turn}-{n}".ljust(load.size)) for n in range(load.calls)
        ]

    def build(self, name):
        gate = Gate(tools=self.rules)
        if name in ("graph", "node", "wrapper"):
            return self.graph(name, gate)
        middleware = []
        if name.startswith("stock"):
            asked = {key: True for key, state in self.rules.items() if state == "ask"}
            middleware = [HumanInTheLoopMiddleware(asked, interrupt_mode=name.split()[1])]
        elif name == "empty middleware":
            middleware = [Empty()]
        elif name != "agent":
            watch = Policy(name="watch", tools=["*"], enforcement="observe")
            recorded = Gate(tools=self.rules, ledger=self.ledger, policies=[watch])
            middleware = [ApprovalMiddleware(gate if name == "middleware" else recorded)]
        return create_agent(self.model, self.tools, middleware=middleware, checkpointer=self.saver)

    def graph(self, name, gate):
        def think(state):
            tools = self.tools if name == "graph" else gate.visible(self.tools)
            return {"messages": [self.model.bind_tools(tools).invoke(state["messages"])]}

        builder = StateGraph(MessagesState if name == "graph" else ApprovalState).add_node("model", think)
        tools = gate.wrap(self.tools) if name == "wrapper" else self.tools
        builder.add_node("tools", ApprovalNode(gate, tools) if name == "node" else ToolNode(tools))
        builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return builder.compile(checkpointer=self.saver)

    async def invoke(self, name, given, config):
        agent = self.agents[name]
        return await agent.ainvoke(given, config) if self.is_async else agent.invoke(given, config)

    def answer(self, name, result):
        interrupts, approve = result["__interrupt__"], {"type": "approve"}
        if name == "stock batched":
            return Command(
                resume={each.id: {"decisions": [approve] * len(each.value["action_requests"])} for each in interrupts}
            )
        if name == "stock per_call":
            return Command(resume={each.id: approve for each in interrupts})
        return resume(
            *(each.approve(remember="same_arguments" if self.load.repeat else None) for each in pending(result))
        )

    async def conversation(self, name):
        """Run the load in a new thread. Returns the CPU milliseconds per turn, of all threads, and the config."""
        load, config = self.load, {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}
        if load.grants and not name.startswith(("stock", "agent", "graph", "empty")):
            grant = {"version": 1, "tool": "send", "scope": "same_arguments", "label": 'send(query="...")'}
            grant |= {
                "expires_at": None,
                "mode": "always_ask",
                "mode_changes": 0,
                "thread_id": config["configurable"]["thread_id"],
            }
            self.turn = load.turns
            await self.invoke(name, {"messages": [("user", "Hello.")]}, config)
            await self.invoke(
                name, Command(update={"approval_grants": {uuid.uuid4().hex: grant for _ in range(load.grants)}}), config
            )
        messages = [(("user", "ai")[n % 2], f"Message {n}.") for n in range(load.history)] + [("user", "Go.")]
        self.turn = 0
        gc.collect(0)
        start = time.process_time()
        result = await self.invoke(name, {"messages": messages}, config)
        while "__interrupt__" in result:
            result = await self.invoke(name, self.answer(name, result), config)
        if name == "with ledger":
            self.ledger.audit.backlog.flush()  # The background writer's work counts too.
        spent = time.process_time() - start
        results = [message for message in result["messages"] if message.type == "tool" and message.status == "success"]
        assert len(results) == load.turns * load.calls, f"{name} did not run every call"
        return spent * 1000 / load.turns, config

    async def added(self, rounds):
        """The median of what each contender adds to its baseline, round by round, in shuffled order."""
        names, times = list(self.agents), {name: [] for name in self.agents}
        shuffle = random.Random(0).shuffle
        for _ in range(rounds + 1):
            shuffle(names)
            for name in names:
                times[name].append((await self.conversation(name))[0])
        added = {
            name: statistics.median(
                own - base for own, base in zip(times[name][1:], times[BASELINES[name]][1:], strict=True)
            )
            for name in self.load.contenders
        }
        return added | {"ungated": statistics.median(times["agent"][1:])}


@asynccontextmanager
async def runner(load, postgres=None, is_async=False):
    """A runner on fresh storage: SQLite files, or a database of the given PostgreSQL server."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = postgres and postgres.new_database()
        if is_async:
            kind = AsyncPostgresSaver if url else AsyncSqliteSaver
            saver = await stack.enter_async_context(kind.from_conn_string(url or f"{folder}/threads.db"))
            await saver.setup()
        else:
            kind = PostgresSaver if url else SqliteSaver
            saver = stack.enter_context(kind.from_conn_string(url or f"{folder}/threads.db"))
            saver.setup()
        made = Runner(load, saver, stack.enter_context(Ledger(url or f"sqlite:///{folder}/ledger.db")), is_async)
        # Otherwise a full collection of everything imported lands on one contender at random.
        gc.collect()
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield made


def measure(load, rounds, postgres=None, is_async=False):
    async def run():
        async with runner(load, postgres, is_async) as each:
            return await each.added(rounds)

    return asyncio.run(run())


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n", flush=True)
