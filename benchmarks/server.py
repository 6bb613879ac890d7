"""Paused threads on `langgraph dev`, and the console with large lists. Run: python -m benchmarks.server"""

import logging
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.turns import table
from langgraph_approval import Event
from tests.browser import running_chromium
from tests.server.dev import DevServer, eventually
from tests.server.plain import RULES, Site, serving

CLIENTS = 32


def each(function, items):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(function, items))


def cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def paused_threads(count, *, delegated):
    """Every fifth request is rejected. Two approvers send each delegated decision at once."""
    with tempfile.TemporaryDirectory() as folder:
        server = DevServer(folder, jobs=CLIENTS)
        server.start()
        try:
            alice, started = server.sdk("alice"), time.perf_counter()
            asked = each(lambda n: server.ask([("wire" if delegated else "note", {"text": str(n)})]), range(count))
            paused, cpu = time.perf_counter(), cpu_seconds(server)
            plan = [(thread, request, "approve" if n % 5 else "reject") for n, (thread, [request]) in enumerate(asked)]
            if delegated:
                assert len(server.http("bob").get("/api/requests", params={"limit": 1000}).json()["requests"]) == count
                twice = [(request, name, kind) for _, request, kind in plan for name in ("bob", "erin")]
                statuses = Counter(each(lambda job: server.decide(*job).status_code, twice))
                assert statuses == {200: count, 409: count}, statuses
            else:
                each(lambda p: alice.runs.wait(p[0], "probe", command={"resume": {p[1].id: {"type": p[2]}}}), plan)
            eventually(lambda: time.sleep(0.2) or alice.threads.count(status="idle") == count, 600)
            finished, cpu = time.perf_counter(), cpu_seconds(server) - cpu
            runs = Counter(done["thread"] for done in server.done())
        finally:
            server.stop()
    approved = {thread for thread, _, kind in plan if kind == "approve"}
    faults = len(approved - runs.keys()), sum(n > 1 for n in runs.values()), len(runs.keys() - approved)
    way = "approvers, through the API" if delegated else "baseline: in the chat, through the SDK"
    return count, way, f"{paused - started:.1f}", f"{finished - paused:.1f}", f"{cpu:.1f}", runs.total(), *faults


def fill(site, requests, events):
    if requests:
        first = site.ask("pay", text="Invoice 2291, second half of the press order.", amount=900)
        request, wake = site.inbox.get(first.id), site.ledger.wakes.find(first.id).wake
        for n in range(requests - 1):
            site.ledger.requests.file(request.model_copy(update={"id": f"{n:032x}"}), wake, [])
    now, kinds = datetime.now(UTC), ("asked", "decided", "observed", "ran")
    facts = {"tool": "pay", "agent": "sales", "policies": ("payments",), "args": {"amount": 900}}
    ages = (timedelta(days=1) * n / events for n in range(events))
    site.ledger.audit.record([Event(kind=kinds[n % 4], at=now - age, **facts) for n, age in enumerate(ages)])


def drawn(page, act, selector):
    """Milliseconds from an action until the frame in which the element is there."""
    started = time.perf_counter()
    act()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling="raf")
    return 1000 * (time.perf_counter() - started)


def console(browser, requests, events, tools):
    rules = RULES.replace("tools:\n", "tools:\n" + "".join(f"  tool_{n}: ask\n" for n in range(tools)), 1)
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), rules, sweep_every=None)
        fill(site, requests, events)
        with site.ledger, serving(site.app) as url, browser.new_context(bypass_csp=True) as context:
            page = context.new_page()

            def load(name, query, selector):
                page.set_extra_http_headers({"Authorization": f"Bearer {name}-token"})
                times = [drawn(page, lambda: page.goto(f"{url}/approvals/{query}"), selector) for _ in range(5)]
                return f"{statistics.median(times):.0f}"

            cells = [load("bob", "", "article" if requests else ".empty"), "-"]
            if requests > 1000:
                for rows in (150, 450, 1000):
                    more = page.get_by_role("button", name="Show more").click
                    cells[-1] = f"{drawn(page, more, f'.requests li:nth-child({rows})'):.0f}"
            cells.append(load("ida", "?view=audit", ".stack:has(> div > .panel):not(:has(> div:empty))"))
            cells.append(load("carol", "?view=agents&agent=sales", ".lga-group li"))
            allow = page.get_by_role("group", name="State of mail").get_by_role("button", name="Allow").click
            cells.append(f"{drawn(page, allow, '.lga-group li:first-child [data-state=allow][aria-pressed=true]'):.0f}")
    return f"{requests:,}", f"{events:,}", f"{tools:,}", *cells


def main():
    print(f"Paused threads on `langgraph dev`, with {CLIENTS} clients and workers and a SQLite ledger\n")
    rows = [paused_threads(count, delegated=delegated) for count in (50, 500) for delegated in (False, True)]
    times = ["pausing, s", "deciding and finishing, s", "server CPU for that, s"]
    table(["threads", "decided by", *times, "ran", "lost", "ran twice", "ran unapproved"], rows)
    if any(any(row[-3:]) for row in rows):
        raise SystemExit("A call was lost, ran twice or ran unapproved.")

    print("The console in Chromium, ms until drawn (loads: median of 5). The empty first row is the baseline\n")
    logging.disable()  # A gate complains once its temporary rule file is gone.
    with running_chromium() as browser:
        rows = [console(browser, *sizes) for sizes in ((0, 0, 0), (100, 1_000, 100), (10_000, 200_000, 2_000))]
    views = ["queue", "queue, 450 to 1,000 rows", "audit", "tool settings", "changing a tool"]
    table(["requests", "events", "tools", *views], rows)


if __name__ == "__main__":
    main()
