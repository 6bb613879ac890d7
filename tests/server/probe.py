"""Loaded by the server beside the example: more accounts, and an agent that does as told and notes who it ran as."""

import json
from dataclasses import dataclass

from auth import ACCOUNTS, auth  # noqa: F401
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from office import done, ledger

from langgraph_approval import ApprovalMiddleware, Gate, Policy
from langgraph_approval.testing import ScriptedModel, call

ACCOUNTS["alice-token"] |= {"permissions": ["chat"], "team": "sales", "access_token": "alice-upstream-secret"}
ACCOUNTS["dave-token"] = {"identity": "dave", "permissions": []}
ACCOUNTS["erin-token"] = {"identity": "erin", "permissions": ["finance"]}


@dataclass
class Context:
    tenant: str = "none"
    api_key: str = "none"


def noting(name):
    @tool(name, description=name)
    def act(runtime: ToolRuntime[Context], text: str = "") -> str:
        user, conf = runtime.server_info.user, runtime.config["configurable"]
        done(
            tool=name,
            text=text,
            thread=conf["thread_id"],
            user=user and dict(user),
            permissions=conf.get("langgraph_auth_permissions"),
            tenant=runtime.context and runtime.context.tenant,
            region=conf.get("region"),
        )
        return f"{name} ran"

    return act


def reply(messages):
    start = max(i for i, message in enumerate(messages) if message.type == "human")
    turns = json.loads(messages[start].text)[sum(message.type == "ai" for message in messages[start:]) :]
    return [call(name, **args) for name, args in turns[0]] if turns else "Done."


policies = [
    Policy(name="wires", tools=["wire"], role="finance", severity="high"),
    Policy(name="posts", tools=["post"]),
    Policy(name="escalating", tools=["escalate"], role="finance", routing="self", inline_timeout="1s"),
    Policy(name="expiring", tools=["expire"], role="finance", timeout="1s"),
]
gate = Gate(ledger=ledger, agent="probe", policies=policies)
tools = [noting(name) for name in ("note", "wire", "post", "escalate", "expire")]
agent = create_agent(ScriptedModel(reply), tools, middleware=[ApprovalMiddleware(gate)], context_schema=Context)
