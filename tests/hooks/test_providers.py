"""What the real OpenAI and Anthropic clients send, to a local server that enforces the rules on tool results."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

from langgraph_approval import Gate, pending, resume
from tests.rig import WAYS, Rig, build

CALLS = [("look", {"query": "q"}), ("send", {"to": "a"}), ("send", {"to": "b"})]


def openai_reply(messages):
    """Each tool call is answered by a tool message, before any other message."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise ValueError("tool_calls must be followed by tool messages")
        else:
            waiting = [call["id"] for call in message.get("tool_calls", ())]
    if waiting:
        raise ValueError("tool_calls must be followed by tool messages")
    reply = {"role": "assistant", "content": "Done."}
    if len(messages) == 1:
        functions = [{"name": name, "arguments": json.dumps(args)} for name, args in CALLS]
        reply["tool_calls"] = [{"id": f"c{i}", "type": "function", "function": f} for i, f in enumerate(functions)]
    return {"choices": [{"index": 0, "message": reply, "finish_reason": "stop"}]}


def anthropic_reply(messages):
    """The message after tool_use blocks opens with a tool_result for each, and no other message holds one."""
    waiting = []
    for message in messages:
        blocks = message["content"] if isinstance(message["content"], list) else [{"type": "text"}]
        results = [block for block in blocks if block["type"] == "tool_result"]
        if sorted(block["tool_use_id"] for block in results) != waiting or blocks[: len(results)] != results:
            raise ValueError("tool_use ids were found without tool_result blocks immediately after")
        if any(block.get("is_error") and not block["content"] for block in results):
            raise ValueError("content cannot be empty if is_error is true")
        waiting = sorted(block["id"] for block in blocks if block["type"] == "tool_use")
    if waiting:
        raise ValueError("tool_use ids were found without tool_result blocks immediately after")
    uses = [{"type": "tool_use", "id": f"c{i}", "name": name, "input": args} for i, (name, args) in enumerate(CALLS)]
    content = uses if len(messages) == 1 else [{"type": "text", "text": "Done."}]
    return {
        "id": f"m{len(messages)}",
        "role": "assistant",
        "content": content,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.payload = payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, body = 200, (openai_reply if "completions" in self.path else anthropic_reply)(payload["messages"])
        except ValueError as error:
            status, body = 400, {"error": {"type": "invalid_request_error", "message": str(error)}}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="module", params=[ChatOpenAI, ChatAnthropic])
def model(request, server):
    return request.param(
        model="local", api_key="none", base_url=f"http://127.0.0.1:{server.server_port}", max_retries=0
    )


def test_the_server_refuses_a_call_without_a_result(model):
    with pytest.raises(Exception, match=r"tool messages|tool_result"):
        model.invoke(["Go.", AIMessage("", tool_calls=[{"id": "c0", "name": "send", "args": {}}]), "Never mind."])


ENDINGS = {
    "rejected": (lambda a, b: resume(a.reject("Not a."), b.reject()), "Not a."),
    "edited": (lambda a, b: resume(a.edit({"to": "c"}), b.respond("By hand.")), "sent to c"),
    "abandoned": (lambda a, b: {"messages": [HumanMessage("Never mind.")]}, "did not run"),
    "with a message": (
        lambda a, b: resume(a.approve(), b.reject(), update={"messages": [("user", "Hurry.")]}),
        "sent to a",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_payload_is_accepted_however_the_prompt_ends(model, server, way):
    for answer, told in ENDINGS.values():
        rig = Rig(way)
        agent = build(way, Gate(tools={"pay": "disabled"}), model, rig.tools, rig.saver)
        requests = pending(agent.invoke({"messages": [("user", "Go.")]}, rig.config))
        assert agent.invoke(answer(*requests), rig.config)["messages"][-1].text == "Done."
        assert told in json.dumps(server.payload["messages"])
        assert [each.get("function", each)["name"] for each in server.payload["tools"]] == ["look", "send"]
