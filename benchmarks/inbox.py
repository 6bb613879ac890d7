"""The inbox, the audit and their commands on a large ledger, beside one a tenth of its size."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.turns import table
from langgraph_approval import Approver, Event, Inbox, Ledger, Policy
from langgraph_approval.ledger.request import Need, PolicyRequest
from langgraph_approval.ledger.wake import Wake
from langgraph_approval.rules.words import SEVERITIES
from langgraph_approval.testing import ScriptedModel
from tests.postgres import running_postgres

POLICIES = [
    Policy(name=f"p{n}", tools="*", role=f"role{n % 5}", severity=SEVERITIES[n % 4], timeout="7d") for n in range(20)
]


def fill(ledger, requests):
    """File open requests through the ledger's own code, and record ten times as many events."""
    chance, now = random.Random(0), datetime.now(UTC)
    wake = Wake(
        requester="ann", checkpoint_id="1", assistant_id=None, configurable={}, context=None, one_at_a_time=False
    )
    for number in range(requests):
        need = Need.of(chance.choice(POLICIES), "pay", now - timedelta(seconds=chance.randrange(86_400)), attended=True)
        texts = {
            "id": f"{chance.getrandbits(128):032x}",
            "thread_id": str(number),
            "description": "Pay?",
            "reason": "Policy.",
        }
        request = PolicyRequest(
            tool="pay", args={"amount": number}, decisions=("approve",), created_at=now, needs=(need,), **texts
        )
        ledger.requests.file(request, wake, [])
    for start in range(0, requests * 10, 10_000):
        ledger.audit.record(
            [
                Event(
                    kind=chance.choice(["ran", "ran", "asked", "observed"]),
                    at=now - timedelta(seconds=requests * 10 - number),
                    tool=f"tool{number % 50}",
                    policies=(chance.choice(POLICIES).name,) if number % 4 == 0 else (),
                    requester=f"user{number % 500}",
                    args={"amount": number},
                )
                for number in range(start, start + 10_000)
            ]
        )
    with ledger.database.begin() as connection:
        if connection.engine.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would have by now.


def command(url, *words):
    subprocess.run(
        [sys.executable, "-m", "langgraph_approval.cli", *words, "--ledger", url], check=True, capture_output=True
    )


def jobs(ledger, url):
    inbox = Inbox(ledger, create_agent(ScriptedModel(), [], checkpointer=InMemorySaver()))
    assert len(inbox.pending()) == 50
    return {
        "inbox, first page": (25, inbox.pending),
        "inbox, first page for two roles": (25, lambda: inbox.pending(by=Approver("bob", {"role1", "role2"}))),
        "idle sweep": (25, inbox.sweep),
        "audit, first page": (25, ledger.audit.events),
        "audit, first page for a policy": (5, lambda: ledger.audit.events(policy="p3")),
        "audit, first page for a person": (5, lambda: ledger.audit.events(person="user7")),
        "audit summary": (3, ledger.audit.summary),
        "`list` command": (3, lambda: command(url, "list")),
        "`audit` command": (3, lambda: command(url, "audit")),
    }


def milliseconds(job):
    start = time.perf_counter()
    job()
    return (time.perf_counter() - start) * 1000


def export_peak(ledger):
    tracemalloc.start()
    with open(os.devnull, "w", encoding="utf-8") as file:
        ledger.audit.export(file, "csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(kind, urls, sizes):
    with ExitStack() as stack:
        ledgers = [stack.enter_context(Ledger(url)) for url in urls]
        for ledger, size in zip(ledgers, sizes, strict=True):
            fill(ledger, size)
        small, large = (jobs(ledger, url) for ledger, url in zip(ledgers, urls, strict=True))
        rows = {}
        for name, (times, job) in small.items():
            pairs = [(milliseconds(job), milliseconds(large[name][1])) for _ in range(times)]
            rows[f"{name}, ms"] = [statistics.median(each) for each in zip(*pairs, strict=True)]
        rows["CSV export, peak MB"] = [export_peak(ledger) for ledger in ledgers]
    columns = [kind, *(f"{size:,} requests, {size * 10:,} events" for size in sizes), "ratio"]
    table(columns, [[name, f"{a:.1f}", f"{b:.1f}", f"{b / a:.1f}x"] for name, (a, b) in rows.items()])


def main(requests=100_000):
    sizes = requests // 10, requests
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        compare("SQLite", [f"sqlite:///{folder}/{size}.db" for size in sizes], sizes)
        compare("PostgreSQL", [postgres.new_database() for _ in sizes], sizes)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
