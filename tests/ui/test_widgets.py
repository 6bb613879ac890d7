"""The widgets' Python side, given the messages that their pages send."""

import asyncio
import json
import sqlite3
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_approval import Approver, Gate, Inbox, Ledger, Policy, Rule, Server, SetupError, declare, load_gate
from langgraph_approval.testing import ScriptedModel, call
from langgraph_approval.ui import chat, settings
from tests.rig import WAYS, build, make_tools

A, B = call("send", to="a"), call("send", to="b")
REPLIES = {}


async def act(widget, action, **args):
    """The error that the page would show, if any."""
    key = uuid.uuid4().hex
    widget.send = lambda reply: REPLIES.update({reply["id"]: reply})
    await widget._act({"id": key, "action": action, "args": args})
    return REPLIES.pop(key)["error"]


def chat_for(script, gate=None, *, way="middleware", tools=(), saver=None, **options):
    ran = []
    model, saver = ScriptedModel(script), saver or InMemorySaver()
    return chat(build(way, gate or Gate(), model, [*make_tools(ran), *tools], saver, **options)), ran


async def approve(widget, request, **more):
    return await act(widget, "decide", request_id=request.id, type="approve", **more)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sync_only", [False, True])
async def test_simultaneous_and_repeated_decisions_run_each_call_once(way, sync_only):
    saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)) if sync_only else None
    widget, ran = chat_for([[A, B], A], way=way, saver=saver)
    first, second = await widget.say("Go.")
    errors = await asyncio.gather(*(approve(widget, each) for each in (first, first, second, second)))
    assert [bool(error) for error in errors] == [False, True, False, True]
    assert ran == [("send", "a"), ("send", "b")] and len(widget.cards) == 1


@pytest.mark.parametrize("hook", [wrap_model_call, wrap_tool_call])
async def test_middleware_with_only_sync_hooks_works(hook):
    widget, ran = chat_for([A], middleware=[hook(lambda request, handler: handler(request))])
    [request] = await widget.say("Go.")
    assert await approve(widget, request) is None and ran == [("send", "a")]
    assert [entry["role"] for entry in widget.entries] == ["user", "call", "agent"]


async def test_tokens_show_while_they_stream():
    class Slow(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

        async def _astream(self, *args, **options):
            async for chunk in super()._astream(*args, **options):
                yield chunk
                await shown.wait()

    shown = asyncio.Event()
    widget = chat(build("middleware", Gate(), Slow(messages=iter(["One two"])), make_tools([]), InMemorySaver()))
    widget.observe(lambda change: change.new == "One" and shown.set(), "draft")
    await asyncio.wait_for(widget.say("Go."), 20)
    assert (widget.draft, widget.entries[-1]["text"]) == ("", "One two")


async def test_a_failed_run_shows_its_error_and_only_continue_sets_it_going_again():
    replies = [A, None]
    widget, ran = chat_for(lambda messages: "Done." if len(messages) > 1 else replies.pop() or 1 / 0)
    await act(widget, "say", text="Go.")
    assert "ZeroDivisionError" in widget.status["error"] and widget.status["unfinished"]
    await act(widget, "change", mode="full_access")
    assert replies == [A] and widget.status["settings"]["mode"] == "full_access"
    await act(widget, "carry_on")
    assert ran == [("send", "a")] and not widget.status["error"]


@pytest.mark.parametrize("ending", ["raises", "is stopped"])
async def test_an_approved_tool_that_does_not_finish_is_asked_about_again(ending):
    started = []

    @tool
    async def deploy() -> str:
        """Deploy."""
        started.append(True)
        if ending == "raises":
            raise OSError("disk full")
        await act(widget, "stop")
        await asyncio.Event().wait()

    widget, _ = chat_for([call("deploy")], tools=[deploy])
    [request] = await widget.say("Go.")
    assert await approve(widget, request) is None
    assert ("disk full" in (widget.status["error"] or "")) == (ending == "raises") and not widget.status["busy"]
    [card] = widget.cards
    assert "may have run" in card["notice"] and len(started) == 1


async def test_a_withheld_mode_is_refused_and_a_change_of_mode_leaves_a_request_pending():
    widget, ran = chat_for([A, B], Gate(modes={"allow_same_arguments": "Not here."}))
    [request] = await widget.say("Go.")
    assert "Not here." in await act(widget, "change", mode="allow_same_arguments")
    await act(widget, "change", mode="full_access")
    assert ran == [] and await approve(widget, request) is None and len(ran) == 2


async def test_a_policy_request_escalates_and_expires_without_a_sweeper(tmp_path):
    policy = Policy(name="mail", tools=["send"], routing="self")
    widget, ran = chat_for([A], Gate(ledger=Ledger(f"sqlite:///{tmp_path}/l.db"), policies=[policy]))
    await widget.say("Go.")
    assert widget.cards[0]["decisions"] and widget.status["watch"]
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=6)) as clock:
        await act(widget, "refresh")
        assert widget.cards[0]["decisions"] == []
        clock.shift(timedelta(hours=1))
        await act(widget, "refresh")
    assert ran == [] and widget.cards == [] and "expired" in widget.entries[1]["text"]


async def test_the_chat_and_an_inbox_resume_an_approved_run_once_between_them(tmp_path):
    ledger, ran, model = Ledger(f"sqlite:///{tmp_path}/l.db"), [], ScriptedModel([A])
    gate = Gate(ledger=ledger, policies=[Policy(name="mail", tools=["send"])])
    widget = chat(agent := build("middleware", gate, model, make_tools(ran), InMemorySaver()))
    [request] = await widget.say("Go.")
    approving = asyncio.create_task(Inbox(ledger, agent).aapprove(request.id, by=Approver("bob")))
    while widget.entries[-1]["text"] != "Done.":
        assert await act(widget, "refresh") is None and not widget.status["error"]
    assert (await approving).error is None and ran == [("send", "a")] and len(model.seen) == 2


async def test_the_saved_output_holds_no_secret_argument_and_no_markup():
    widget, _ = chat_for([call("send", to="hunter2")], Gate(tools={"send": Rule(secret="to")}))
    await widget.say("<b>Go</b>")
    saved = json.dumps(widget._repr_mimebundle_()[0])
    assert "&lt;b&gt;Go" in saved and "hunter2" not in saved


def test_an_agent_without_a_checkpointer_is_refused_at_once():
    with pytest.raises(SetupError, match="InMemorySaver"):
        chat(build("middleware", Gate(), ScriptedModel(), make_tools([]), None))


RULES = """
tools: {mail_send: {state: ask, deny_if: 'args.to == "x"'}, pay: disabled}
agents:
  sales:
    servers: {mail: {tools: {send: ask}}}
"""


def mail_tool():
    return declare(make_tools([])[1].model_copy(update={"name": "mail_send"}), server="mail", name_on_server="send")


async def test_a_toggle_changes_every_rule_that_names_the_tool_and_keeps_its_conditions():
    rule, send = Rule("ask", deny_if=lambda call: call.args["to"] == "x"), mail_tool()
    gate = Gate(tools={"mail_send": rule}, servers={"mail": Server(default="disabled", tools={"send": "ask"})})
    panel = settings(gate, [send])
    assert await act(panel, "change", type="tool", tool="mail_send", server="mail", state="allow") is None
    assert [gate.explain(send, {"to": to}).action for to in "ax"] == ["run", "refuse"]
    assert await act(panel, "change", type="tool", tool="mail_send", server="mail", state=None) is None
    assert panel.groups[0]["tools"][0]["state"] == "disabled"


async def test_a_toggle_changes_one_agent_only_and_says_when_a_shared_rule_stands_in_its_way(tmp_path):
    (path := tmp_path / "approval.yaml").write_text(RULES + "  support: {}\n")
    panel = settings(load_gate(path, "sales"), [mail_tool(), *make_tools([])])
    assert await act(panel, "change", type="tool", tool="send", server=None, state="allow") is None
    assert [load_gate(path, agent).explain("send").action for agent in ("sales", "support")] == ["run", "ask"]
    assert "all agents share" in await act(panel, "change", type="tool", tool="pay", server=None, state=None)
