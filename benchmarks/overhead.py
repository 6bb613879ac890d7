"""What the gate adds to a model turn, beside stock: CPU, checkpoints, bytes and import time."""

import asyncio
import compileall
import statistics
import subprocess
import sys

import langgraph_approval
from benchmarks.turns import BASELINES, Load, measure, runner, table
from tests.postgres import running_postgres

PATHS = {
    "one allowed call": (Load(turns=10), "stock batched", 6),
    "the same call again (20 turns, one approval)": (Load("send", turns=20, repeat=True), "stock batched", 1),
    "one call, paused and approved": (Load("send"), "stock per_call", 3),
    "eight calls, paused and approved": (Load("send", calls=8, turns=3), "stock per_call", 1),
}
"""Each load, the stock mode that ratios are taken against, and how many times the usual rounds it gets."""


def cpu(rounds, postgres, is_async):
    print(f"{'PostgreSQL' if postgres else 'SQLite'}, {'async' if is_async else 'sync'}:\n")
    rows = []
    for title, (load, stock, factor) in PATHS.items():
        added = measure(load, rounds * factor, postgres, is_async)
        cells = [
            f"{added[name]:.2f}" + ("" if name.startswith("stock") else f" ({added[name] / added[stock]:.2f}x)")
            for name in BASELINES
        ]
        rows.append([title, f"{added['ungated']:.1f}", *cells])
    table(["turn", "ungated", *BASELINES], rows)


async def storage():
    sizes = {}
    async with runner(Load(turns=10)) as each:
        for name in ("agent", "stock batched", "middleware", "graph", "node", "wrapper"):
            _, config = await each.conversation(name)
            thread, execute = (config["configurable"]["thread_id"],), each.saver.conn.execute
            query = "SELECT count(*), sum(length(checkpoint) + length(metadata)) FROM checkpoints WHERE thread_id = ?"
            count, size = execute(query, thread).fetchone()
            sizes[name] = (
                count,
                size + execute("SELECT sum(length(value)) FROM writes WHERE thread_id = ?", thread).fetchone()[0],
            )
    rows = [
        [name, count - sizes[BASELINES[name]][0], f"{size / sizes[BASELINES[name]][1] - 1:+.1%}"]
        for name, (count, size) in sizes.items()
        if name in BASELINES
    ]
    table(["ten allowed calls", "extra checkpoints", "bytes"], rows)


def imports():
    compileall.compile_dir(langgraph_approval.__path__[0], quiet=1)  # As an install does.
    program = (
        "import time; from langchain.agents import create_agent; start = time.perf_counter(); "
        "from langgraph_approval import *; print((time.perf_counter() - start) * 1000)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(7)]
    print(f"Import, after LangChain's own: {statistics.median(times):.0f} ms.\n")


def main(rounds=15):
    with running_postgres() as postgres:
        for server in (None, postgres):
            for is_async in (False, True):
                cpu(rounds, server, is_async)
    asyncio.run(storage())
    imports()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
