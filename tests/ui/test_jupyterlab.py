"""The widgets in real JupyterLab, checked by what the tools really did."""

import ast

import pytest

from tests.browser import browser  # noqa: F401
from tests.mcp.protected import Protected

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
pytest.importorskip("jupyterlab", reason="JupyterLab is not installed")
pytestmark = pytest.mark.xdist_group("jupyterlab")

IMPORTS = """
from langgraph_approval import *
from langgraph_approval import Inbox, Ledger, load_gate
from langgraph_approval.testing import call
from langgraph_approval.ui import chat, settings
from tests.ui.agents import *
A, B, C = (call("send", to=to) for to in "abc")
"""


@pytest.fixture(scope="module")
def started(browser, tmp_path_factory):  # noqa: F811
    from tests.ui.lab import running_lab

    folder = tmp_path_factory.mktemp("lab")
    with running_lab(browser, folder) as lab:
        lab.folder = folder
        lab.ran = lambda: [ast.literal_eval(line) for line in (folder / "ran.txt").read_text().splitlines()]
        lab.run(IMPORTS)
        yield lab


@pytest.fixture
def lab(started):
    (started.folder / "ran.txt").write_text("")
    return started


def card(lab, text):
    return lab.output.get_by_role("article").filter(has=lab.page.get_by_text(text, exact=True))


def finished(lab):
    expect(lab.output.get_by_role("log")).to_contain_text("Done.")
    return lab.ran()


def test_three_parallel_calls_are_approved_rejected_and_edited_each_by_its_own_card(lab):
    lab.run("chat(agent_for([[A, B, C]]))")
    lab.say()
    card(lab, "b").get_by_role("button", name="Reject").click()
    lab.page.keyboard.type("Not to b.")
    lab.page.keyboard.press("Control+Enter")
    card(lab, "c").get_by_role("button", name="Edit").click()
    lab.output.get_by_label("body", exact=True).fill("added")
    lab.button("Approve with changes").click()
    expect(lab.output.get_by_role("article")).to_have_count(1)
    assert lab.ran() == [("c", "added")]
    lab.button("Approve").click()
    assert finished(lab) == [("c", "added"), ("a", "")]
    expect(lab.output.get_by_role("log")).to_contain_text("Not to b.")


def test_a_bad_edit_is_explained_and_a_good_one_leaves_the_other_arguments_exact(lab):
    lab.run("chat(agent_for([call('pay', account=2**53 + 1, amount=1.0, memo='a\\r\\nb')]))")
    lab.say()
    expect(lab.output.get_by_role("definition")).to_contain_text(["9007199254740993", "1.0", "a\\r"])
    assert lab.output.get_by_role("term").first.bounding_box()["height"] < 30  # JupyterLab's styles squeeze it.
    lab.button("Edit…").click()
    for typed, problem in (("1,5", "not valid JSON"), ('"many"', "do not fit the tool's schema")):
        lab.output.get_by_label("account", exact=True).fill(typed)
        lab.button("Approve with changes").click()
        expect(lab.output.get_by_role("article").get_by_role("alert")).to_contain_text(problem)
        expect(lab.output.get_by_label("account", exact=True)).to_have_value(typed)
    lab.output.get_by_label("account", exact=True).fill("9007199254740995")
    lab.button("Approve with changes").click()
    assert repr(finished(lab)) == repr([(2**53 + 3, 1.0, "a\r\nb")])


def test_a_remembered_approval_spares_the_next_prompt_until_it_is_revoked(lab):
    lab.run("chat(agent_for([A, A, 'Done.', A]))")
    lab.say()
    lab.button("Approve and remember…").click()
    lab.button("Approve and remember these arguments").click()
    assert finished(lab) == [("a", "")] * 2
    lab.output.get_by_text("Remembered approvals (1)").click()
    lab.button('Revoke send(to="a")').click()
    expect(lab.output.get_by_text("Remembered approvals")).to_be_hidden()
    lab.say()
    expect(lab.button("Approve")).to_be_enabled()
    assert len(lab.ran()) == 2


def test_a_double_click_approves_one_call_even_when_the_next_card_takes_its_place(lab):
    lab.run("chat(agent_for([A, B, C]))")
    lab.say()
    lab.button("Approve").dblclick()
    second = card(lab, "b").get_by_role("button", name="Approve", exact=True)
    second.hover()
    expect(second).to_be_enabled()
    lab.page.mouse.down(click_count=2)  # The second half of a slow double click.
    lab.page.mouse.up(click_count=2)
    card(lab, "b").get_by_role("button", name="Reject").click()
    lab.button("Reject").click()
    expect(card(lab, "c")).to_be_visible()
    assert lab.ran() == [("a", "")]


def test_a_stale_card_approves_nothing(lab):
    lab.run("agent = agent_for([A, B]); one = chat(agent); await one.say('Go.'); display(one, chat(agent, one.config))")
    first, second = lab.output.get_by_role("region", name="Chat").first, lab.output.get_by_label("Chat").last
    expect(lab.button("Approve")).to_have_count(2)
    first.get_by_role("button", name="Approve", exact=True).click()
    expect(first.get_by_role("definition")).to_have_text("b")
    second.get_by_role("button", name="Approve", exact=True).click()
    expect(second).to_contain_text("no longer pending")
    expect(second.get_by_role("definition")).to_have_text("b")
    assert lab.ran() == [("a", "")]


def test_markup_stays_text_in_the_card_the_conversation_and_the_repr(lab):
    markup = "<img src=x onerror='window.hit=1'><b>$x$</b>"
    script = f"[{markup!r}, call('send', to={markup!r}, **{{{markup!r}: 1}})]"
    lab.run(f"c = chat(agent_for({script})); await c.say('Hi'); display(c, *await c.say({markup!r}))")
    expect(lab.output.get_by_role("definition").first).to_have_text(markup)
    expect(lab.output.get_by_role("table")).to_contain_text(markup)
    expect(lab.output.locator("img, mjx-container")).to_have_count(0)
    lab.button("Approve").click()
    assert finished(lab) == [(markup, "")] and lab.page.evaluate("window.hit") is None


def test_revoke_is_not_offered_during_a_run_that_would_not_obey_it(lab):
    lab.run("""
import asyncio
@tool
async def wait() -> str:
    "Wait."
    await asyncio.Event().wait()
model = ScriptedModel([A, call("wait")])
chat(build("middleware", Gate(tools={"wait": "allow"}), model, [send, wait], InMemorySaver()))""")
    lab.say()
    lab.button("Approve and remember…").click()
    lab.button("Approve and remember these arguments").click()
    lab.output.get_by_text("Remembered approvals (1)").click()
    expect(lab.output.get_by_role("log")).to_contain_text("wait()")
    expect(lab.button('Revoke send(to="a")')).to_be_disabled()
    lab.button("Stop").click()
    expect(lab.button('Revoke send(to="a")')).to_be_enabled()


def test_modes_and_the_plan_switch_govern_the_thread_on_an_async_checkpointer(lab):
    lab.run("""
import aiosqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
gate = Gate(modes={"allow_same_arguments": "Not in this team."})
chat(agent_for([A, "Done.", B, "Planned."], gate, AsyncSqliteSaver(await aiosqlite.connect(":memory:"))))""")
    expect(lab.output.get_by_role("option", name="Not in this team.")).to_be_disabled()
    lab.output.get_by_label("Mode").select_option("full_access")
    expect(lab.output.get_by_text("Not in force yet")).to_be_visible()
    lab.say()
    assert finished(lab) == [("a", "")]
    expect(lab.output.get_by_text("Not in force yet")).to_be_hidden()
    lab.output.get_by_role("switch").click()
    lab.say()
    expect(lab.output.get_by_role("log")).to_contain_text("Plan mode is on")
    assert lab.ran() == [("a", "")]


def test_a_tools_own_questions_are_answered_in_the_chat(lab):
    lab.run("chat(agent_for([call('book')], Gate(default='allow')))")
    lab.say()
    card(lab, "Which day?").get_by_role("textbox").fill("Friday")
    lab.button("Send answer").dblclick()
    card(lab, "How many?").get_by_role("textbox").fill("4")
    lab.output.get_by_label("as JSON").check()
    lab.button("Send answer").click()
    assert finished(lab) == [("Friday", 4)]


def test_a_delegated_request_shows_its_progress_and_the_chat_goes_on_once_it_is_approved(lab):
    from langgraph_approval import Approver, Inbox, Ledger

    policy = "Policy(name='mail', tools=['send'], role='legal', approvals=2)"
    lab.run(f"chat(agent_for([A], Gate(ledger=Ledger('sqlite:///ledger.db'), policies=[{policy}])))")
    lab.say()
    expect(card(lab, "a")).to_contain_text("0 of 2 approvals from legal")
    expect(card(lab, "a").get_by_role("button")).to_have_count(0)
    inbox = Inbox(Ledger(f"sqlite:///{lab.folder}/ledger.db"))
    [request] = inbox.pending()
    for name in ("bob", "carol"):
        inbox.approve(request.id, by=Approver(name, {"legal"}))
    assert finished(lab) == [("a", "")]


def test_a_toggle_is_saved_to_the_rule_file_and_the_agent_follows(lab):
    (path := lab.folder / "approval.yaml").write_text("# Mine.\ntools:\n  send: ask\n")
    lab.run("gate = load_gate('approval.yaml'); display(settings(gate, [send, pay]), chat(agent_for([A], gate)))")
    allow = lab.output.get_by_label("State of send").get_by_role("button", name="Allow")
    allow.click()
    expect(allow).to_have_attribute("aria-pressed", "true")
    assert path.read_text() == "# Mine.\ntools:\n  send: allow\n"
    lab.say()
    assert finished(lab) == [("a", "")]


def test_connect_signs_in_and_lists_the_servers_tools_and_disconnect_signs_out(lab):
    with Protected() as site:
        lab.run(f"""
from langgraph_approval.mcp import McpServers
servers = McpServers({{"board": {{"transport": "http", "url": {site.url!r}}}}})
settings(Gate(), servers=servers, user="alice")""")
        lab.button("Connect board").click()
        site.browser("alice")(lab.output.get_by_role("link", name="Sign in to board").get_attribute("href"))
        default = lab.output.get_by_label("Default of board")
        default.get_by_role("button", name="Disabled").click()
        expect(lab.output.get_by_label("State of board_post").get_by_role("button", pressed=True)).to_have_text(
            "Disabled"
        )
        lab.output.get_by_text("Debug information").click()
        expect(lab.output.locator("pre")).to_contain_text("authorization: connected")
        assert site.issuer.issued and not any(token in lab.output.inner_text() for token in site.issuer.issued)
        lab.button("Disconnect board").click()
        expect(lab.button("Connect board")).to_be_visible()
        assert not site.issuer.refresh
        lab.run("await servers.aclose()")
