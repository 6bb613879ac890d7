"""The routes in an ordinary FastAPI app, over a graph in the same process."""

import threading
import uuid
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header
from langchain.agents import create_agent
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approval import ApprovalMiddleware, Approver, Inbox, Ledger, load_gate, pending
from langgraph_approval.server import add_approvals
from langgraph_approval.testing import ScriptedModel, call
from tests.postgres import free_port
from tests.server.dev import eventually

ROLES = {
    "alice": [],
    "bob": ["finance"],
    "carol": ["admin"],
    "cleo": ["admin"],
    "dave": [],
    "gus": ["approver"],
    "ida": ["auditor"],
}
RULES = """\
tools:
  search: allow  # It only reads.
policies:
  - {name: payments, tools: [pay], role: finance, severity: high}
  - {name: posts, tools: [post], severity: low}
  - {name: searches, tools: [search], enforcement: observe, agents: [sales]}
agents:
  sales: {}
  support: {}
"""


def authenticate(authorization: Annotated[str, Header()] = ""):
    name = authorization.removeprefix("Bearer ").removesuffix("-token")
    return Site.approver(name) if name in ROLES else None


class Site:
    def __init__(self, folder, rules=RULES, app=None, saver=None, **options):
        """`rules` is the text of a rule file, or a `LedgerRules`."""
        self.rule_file, self.done = folder / "approval.yaml", []
        if isinstance(rules, str):
            self.rule_file.write_text(rules)
            self.gate = load_gate(self.rule_file, agent="sales", ledger=Ledger(f"sqlite:///{folder}/ledger.db"))
        else:
            self.gate = load_gate(rules, agent="sales")
        self.ledger = self.gate.ledger

        def noting(name):
            @tool(name, description=name)
            def act(text: str = "", amount: float | int = 0) -> str:
                self.done.append((name, text, amount))
                return "ok"

            return act

        self._calls = []
        tools = list(map(noting, ("search", "pay", "post", "mail")))
        self.gate.check(tools)
        model = ScriptedModel(lambda messages: self._calls if messages[-1].type == "human" else "Done.")
        self.agent = create_agent(
            model, tools, middleware=[ApprovalMiddleware(self.gate)], checkpointer=saver or InMemorySaver()
        )
        self.inbox = Inbox(self.ledger, self.agent)
        self.app = app or FastAPI()
        add_approvals(self.app, self.inbox, **{"gates": [self.gate], "authenticate": authenticate, **options})

    @staticmethod
    def approver(name):
        return Approver(name, ROLES[name])

    def ask(self, name, user="alice", **args):
        """The request that this call pauses on, if it does."""
        self._calls = [call(name, **args)]
        config = {"configurable": {"thread_id": uuid.uuid4().hex, "approval_user": user}}
        return next(iter(pending(self.agent.invoke({"messages": "Go."}, config))), None)


@contextmanager
def serving(app):
    """The app's address on a free loopback port."""
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            host="127.0.0.1",
            port=free_port(),
            log_level="warning",
            lifespan="auto" if isinstance(app, FastAPI) else "off",
        )
    )
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()
