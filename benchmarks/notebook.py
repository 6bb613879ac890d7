"""How long a person waits in real JupyterLab: for large arguments, long threads and long tool lists.

The baseline is a cell that does the same work without a widget and prints the result.
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.browser import running_chromium
from tests.ui.lab import running_lab

RUNS = 3
SETUP = """
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langgraph_approval import Gate, declare, pending
from langgraph_approval.testing import call
from langgraph_approval.ui import chat, settings
from tests.ui.agents import agent_for

config = {"configurable": {"thread_id": "1"}}

def paused(body="", calls=1, earlier=0):
    def reply(messages):
        return "Done." if messages[-1].type == "tool" else [call("send", to=str(i), body=body) for i in range(calls)]
    agent = agent_for(reply)
    history = [(AIMessage if i % 2 else HumanMessage)(f"Message {i}. " * 20) for i in range(earlier)]
    agent.invoke({"messages": [*history, "Go."]}, config)
    return agent

def many(count):
    schema = {"type": "object", "properties": {}}
    made = (StructuredTool(name=f"tool_{i}", description="A tool.", args_schema=schema) for i in range(count))
    return [declare(tool, server=f"server_{i % 10}") for i, tool in enumerate(made)]
"""
THREADS = {
    "a short argument": "body='Hello.'",
    "100 kB argument": "body='A line of a long file.\\n' * 4_400",
    "5 MB argument": "body='A line of a long file.\\n' * 220_000",
    "20,000 invisible characters": "body='word\\u200b ' * 20_000",
    "50 calls at once": "calls=50",
    "2,000 earlier messages": "earlier=2_000",
}
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def timed(lab, act, until):
    """Milliseconds from the action until the page's condition holds and has been painted."""
    start = time.perf_counter()
    act()
    lab.page.wait_for_function(until, timeout=120_000)
    lab.page.evaluate(PAINTED)
    return (time.perf_counter() - start) * 1000


def shows(selector):
    return f"document.querySelector('.jp-OutputArea {selector}')"


def click(lab, selector):
    return lambda: lab.page.evaluate(f"{shows(selector)}.click()")


def thread_times(lab, options):
    lab.run(f"plain, agent = paused({options}), paused({options})")
    printed = timed(lab, lambda: lab.run("asked = pending(plain.get_state(config)); print(asked)"), shows("pre"))
    resumed = timed(lab, lambda: lab.run("print(len(plain.invoke(asked[0].approve(), config)))"), shows("pre"))
    shown = timed(lab, lambda: lab.run("chat(agent, config)"), shows("article"))
    fold = "article [aria-expanded]"
    opened = timed(lab, click(lab, fold), "true") if lab.output.locator(fold).count() else None
    lab.page.wait_for_function(shows("fieldset:enabled"))
    approved = timed(lab, click(lab, ".lga-primary"), shows("[data-status=success]"))
    return printed, shown, opened, resumed, approved


def list_times(lab, count):
    lab.run(f"tools = many({count}); gate = Gate()")
    printed = timed(lab, lambda: lab.run("print([Gate().explain(tool.name) for tool in tools])"), shows("pre"))
    shown = timed(lab, lambda: lab.run("settings(gate, tools)"), shows("li"))
    toggled = timed(lab, click(lab, "li [data-state=allow]"), shows("li [data-state=allow][aria-pressed=true]"))
    filtered = timed(lab, lambda: lab.output.locator("[type=search]").fill("tool_19"), "true")
    return printed, shown, toggled, filtered


def table(heads, cases, measure):
    print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for name, case in cases.items():
        columns = zip(*(measure(case) for _ in range(RUNS)), strict=True)
        cells = ["" if None in times else f"{statistics.median(times):,.0f}" for times in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        running_chromium() as browser,
        running_lab(browser, Path(folder)) as lab,
    ):
        lab.run(SETUP)
        print(f"Milliseconds until painted; medians of {RUNS} runs.")
        heads = ["paused thread", "print it (baseline)", "show the chat", "unfold", "invoke (baseline)", "Approve"]
        table(heads, THREADS, lambda options: thread_times(lab, options))
        heads = ["tools", "print them (baseline)", "show the panel", "toggle one", "filter"]
        table(heads, {"20": 20, "5,000": 5000}, lambda count: list_times(lab, count))


if __name__ == "__main__":
    main()
