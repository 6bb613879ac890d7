"""An office assistant that needs no API key. Its tools write what they did to done.jsonl."""

import json
import re
from pathlib import Path

from langchain.agents import create_agent
from langchain.tools import tool

from langgraph_approval import ApprovalMiddleware, Ledger, load_gate
from langgraph_approval.testing import ScriptedModel, call

HERE = Path(__file__).parent


def done(**what: object) -> None:
    with open(HERE / "done.jsonl", "a", encoding="utf-8") as file:
        file.write(json.dumps(what) + "\n")


@tool
def balance() -> str:
    """Look up the account's balance."""
    return "The balance is 48,200."


@tool
def send_email(to: str, body: str) -> str:
    """Send an email."""
    done(tool="send_email", to=to, body=body)
    return f"Sent to {to}."


@tool
def pay(to: str, amount: int) -> str:
    """Pay a supplier."""
    done(tool="pay", to=to, amount=amount)
    return f"Paid {amount} to {to}."


def reply(messages):
    """Stands in for a chat model."""
    if messages[-1].type == "tool":
        last_turn = max(i for i, message in enumerate(messages) if message.type == "ai")
        return " ".join(message.text for message in messages[last_turn + 1 :])
    text = messages[-1].text
    calls = [call("balance")] * ("balance" in text)
    calls += [call("pay", to=to, amount=int(amount)) for amount, to in re.findall(r"[Pp]ay (\d+) to (\w+)", text)]
    calls += [call("send_email", to=to, body="The report is ready.") for to in re.findall(r"\S+@[\w.-]*\w", text)]
    return calls or 'Try "balance", "email dana@example.com" or "pay 900 to Acme".'


tools = [balance, send_email, pay]
ledger = Ledger(f"sqlite:///{HERE}/approvals.db")
# Agent Chat UI answers without naming the request, so the gate asks one thing at a time.
gate = load_gate(HERE / "approval.yaml", agent="office", ledger=ledger, idless_clients=True)
gate.check(tools)  # So that the console lists them before the first run.
agent = create_agent(ScriptedModel(reply), tools, middleware=[ApprovalMiddleware(gate)])
