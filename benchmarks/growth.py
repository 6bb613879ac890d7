"""How the gate's added CPU grows with tools, grants, history, arguments and parallel calls, and whether memory does."""

import gc
import sys
import uuid
from dataclasses import replace

import psutil
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.turns import Load, measure, search, send, table
from langgraph_approval import ApprovalMiddleware, Gate, pending, resume
from langgraph_approval.testing import ScriptedModel, call

CONTENDERS = ["stock batched", "stock per_call", "middleware", "node", "wrapper"]
ALLOWED, PAUSED = Load(turns=3, contenders=CONTENDERS), Load("send", turns=1, contenders=CONTENDERS)
GROWTH = [
    ("tools and rules, allowed", ALLOWED, "tools", (10, 1000)),
    ("grants, repeat", replace(PAUSED, turns=10, repeat=True), "grants", (10, 1000)),
    ("messages, allowed", ALLOWED, "history", (10, 1000)),
    ("messages, paused", PAUSED, "history", (10, 1000)),
    ("bytes of arguments, allowed", replace(ALLOWED, turns=1), "size", (1000, 5_000_000)),
    ("bytes of arguments, paused", PAUSED, "size", (1000, 5_000_000)),
    ("parallel calls, allowed", replace(ALLOWED, turns=1), "calls", (1, 100)),
    ("parallel calls, paused", PAUSED, "calls", (1, 100)),
]


def cpu(rounds):
    rows = []
    for title, load, field, sizes in GROWTH:
        for size in sizes:
            found = [measure(replace(load, **{field: size}), rounds, is_async=is_async) for is_async in (False, True)]
            rows.append(
                [
                    f"{size:,} {title}",
                    *(" / ".join(f"{each[n]:.1f}" for each in found) for n in ["ungated", *CONTENDERS]),
                ]
            )
    table(["sync / async", "ungated", *CONTENDERS], rows)


def memory(calls):
    """Half the calls are allowed and half are approved. Each thread is deleted, so that only the gate can grow."""
    saver, turn = InMemorySaver(), [call(name, query=str(n)) for n in range(10) for name in ("search", "send")]
    middleware = [ApprovalMiddleware(Gate(tools={"search": "allow"}))]
    agent = create_agent(ScriptedModel([turn]), [search, send], middleware=middleware, checkpointer=saver)
    sizes = {}
    for done in range(len(turn), calls + 1, len(turn)):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        requests = pending(agent.invoke({"messages": [("user", "Go.")]}, config))
        assert agent.invoke(resume(*(each.approve() for each in requests)), config)["messages"][-1].content == "Done."
        saver.delete_thread(config["configurable"]["thread_id"])
        if done % (calls // 5) == 0:
            gc.collect()
            sizes[f"{done:,}"] = f"{psutil.Process().memory_info().rss / 1e6:.1f}"
    table(["after calls", *sizes], [["resident MB", *sizes.values()]])


def main(rounds=9, calls=100_000):
    cpu(rounds)
    memory(calls)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
