"""What the cells of the JupyterLab tests build with. Each tool writes what it really received to a file."""

from pathlib import Path

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from langgraph_approval import Gate
from langgraph_approval.testing import ScriptedModel
from tests.rig import build


def note(*what):
    with Path("ran.txt").open("a", encoding="utf-8") as file:
        print(ascii(what), file=file)
    return "ok"


@tool
def send(to: str, body: str = "") -> str:
    """Send a message."""
    return note(to, body)


@tool
def pay(account: int, amount: int | float, memo: str) -> str:
    """Pay."""
    return note(account, amount, memo)


@tool
def book() -> str:
    """Book a table."""
    return note(interrupt("Which day?"), interrupt("How many?"))


def agent_for(script, gate=None, saver=None):
    return build("middleware", gate or Gate(), ScriptedModel(script), [send, pay, book], saver or InMemorySaver())
