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
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from langgraph_approval import Approver, Gate, Inbox, Ledger, Policy, Rule, Server, SetupError, declare, load_gate
from langgraph_approval.gate.state import ApprovalState
from langgraph_approval.mcp.pause import next_pause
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


def chat_for(script, gate=None, *, way="middleware", tools=(), saver=None, config=None, **options):
    ran = []
    model, saver = ScriptedModel(script), saver or InMemorySaver()
    return chat(build(way, gate or Gate(), model, [*make_tools(ran), *tools], saver, **options), config), ran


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


async def test_secrets_are_masked_whichever_gate_names_them_and_after_a_restart():
    def agent(saver=None):
        gate = Gate(servers={"mail": Server(tools={"send": Rule("allow", secret="to")})})
        return build("middleware", gate, ScriptedModel(["Hi.", call("mail_send", to="hunter2")]), [mail_tool()], saver)

    saver, first = InMemorySaver(), build("middleware", Gate(), ScriptedModel(), [mail_tool()], None)
    team = StateGraph(ApprovalState).add_sequence([("a", first), ("b", agent())]).add_edge(START, "a")
    await (widget := chat(team.compile(checkpointer=saver))).say("Go.")
    await act(reopened := chat(agent(saver), widget.config), "refresh")
    await act(without_the_tool := chat_for([], saver=saver, config=widget.config)[0], "refresh")
    for each in (widget, reopened, without_the_tool):
        assert "mail_send(" in each.static_html() and "hunter2" not in each.static_html()


@tool
def book() -> str:
    """Book a table."""
    return f"{interrupt('Lunch?')} {interrupt('Pay for everyone?')}"


async def test_an_answer_reaches_only_the_question_that_was_shown():
    widget, _ = chat_for([call("book")], Gate(tools={"book": "allow"}), tools=[book])
    await widget.say("Go.")
    [lunch] = widget.status["questions"]
    await widget._talk.runner.agent.ainvoke(Command(resume={lunch["key"].split(".")[0]: "yes"}), widget.config)
    assert "no longer pending" in await act(widget, "answer", key=lunch["key"], text="yes", as_json=False)
    assert [each["text"] for each in widget.status["questions"]] == [["Pay for everyone?"]]


@pytest.mark.parametrize(("choice", "result"), [("Try again", "sent"), ("Give up", "given up")])
async def test_a_lapsed_sign_in_is_tried_again_or_given_up(choice, result):
    signed_in = []

    @tool
    def post() -> str:
        """Pauses as an MCP tool does."""
        if (pause := next_pause("mail", None, "post")) is None:
            return "given up"
        if not signed_in:
            raise pause
        return "sent"

    async def press(label):
        [question] = widget.status["questions"]
        assert "Sign in to mail" in question["text"][0] and not widget.cards
        assert await act(widget, "answer", key=question["key"], text=question["choices"][label], as_json=True) is None
        assert question not in widget.status["questions"]  # Or the page would keep its disabled buttons.

    widget, _ = chat_for([call("post")], tools=[post])
    await approve(widget, *await widget.say("Go."))
    await press("Try again")
    signed_in.append(True)
    await press(choice)
    assert widget.entries[1]["text"] == result and not widget.status["questions"]


async def test_a_change_that_has_to_wait_says_so_until_it_is_in_force():
    widget, ran = chat_for([A])
    for plan in (True, False, True):
        await act(widget, "change", plan=plan)
        assert widget.status["settings"]["staged"] == plan
    assert await widget.say("Go.") == [] and ran == []
    assert widget.status["settings"]["plan"] and not widget.status["settings"]["staged"]


@pytest.mark.parametrize("way", WAYS)
async def test_a_revoke_among_other_changes_during_a_pause_is_obeyed(way):
    widget, ran = chat_for([A, call("pay", amount=1), B], way=way)
    await approve(widget, *await widget.say("Go."), remember="tool")
    [grant] = widget.status["settings"]["grants"]
    for change in ({"mode": "always_ask"}, {"revoke": grant["id"]}, {"plan": False}):
        assert await act(widget, "change", **change) is None
    await approve(widget, *widget._talk.requests)
    assert ran == [("send", "a"), ("pay", 1)] and widget.cards[0]["tool"] == "send"


async def test_a_change_that_had_to_wait_goes_with_the_resume_after_an_approval(tmp_path):
    ledger = Ledger(f"sqlite:///{tmp_path}/l.db")
    gate = Gate(tools={"book": "allow"}, ledger=ledger, policies=[Policy(name="mail", tools=["send"])])
    widget, ran = chat_for([[call("book"), A]], gate, tools=[book])
    [request] = await widget.say("Go.")
    await act(widget, "change", plan=True)
    Inbox(ledger).approve(request.id, by=Approver("bob"))
    await act(widget, "refresh")
    assert ran == [] and widget.cards == [] and not widget.status["error"]


async def test_stop_ends_a_run_that_an_approver_set_going(tmp_path):
    started = []

    @tool
    async def deploy() -> str:
        """Deploy."""
        started.append(await act(widget, "stop"))
        await asyncio.Event().wait()

    ledger = Ledger(f"sqlite:///{tmp_path}/l.db")
    gate = Gate(ledger=ledger, policies=[Policy(name="deploys", tools=["deploy"])])
    widget, _ = chat_for([call("deploy")], gate, tools=[deploy])
    [request] = await widget.say("Go.")
    Inbox(ledger).approve(request.id, by=Approver("bob"))
    for _ in range(2):
        assert await asyncio.wait_for(act(widget, "refresh"), 20) is None
    [card] = widget.cards
    assert len(started) == 1 and "may have run" in card["notice"]


async def test_a_confirmed_request_goes_on_to_the_approvers_without_an_error(tmp_path):
    policies = [Policy(name="own", tools=["send"], routing="self"), Policy(name="mail", tools=["send"])]
    widget, ran = chat_for([A], Gate(ledger=Ledger(f"sqlite:///{tmp_path}/l.db"), policies=policies))
    assert await approve(widget, *await widget.say("Go.")) is None
    assert ran == [] and widget.cards[0]["decisions"] == []


async def test_a_chat_opened_with_a_snapshots_config_follows_the_thread():
    first, ran = chat_for([A, B])
    [request] = await first.say("Go.")
    widget = chat(first._talk.runner.agent, first._talk.snapshot.config)
    assert await approve(widget, request) is None and ran == [("send", "a")]
    assert widget.cards[0]["args"][0]["value"] == ["b"]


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
