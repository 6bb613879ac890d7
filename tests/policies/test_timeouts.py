"""Self-confirmation, deadlines and the sweeper."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_approval import ApprovalMiddleware, DecisionError, Inbox, Policy, grants, pending
from langgraph_approval.testing import call
from tests.policies.conftest import BOB, PAY, payments


def test_the_user_confirms_inline_every_time_whatever_the_mode(office):
    office.open(payments(routing="self"), script=[PAY, PAY], mode="allow_same_arguments")
    [request] = office.ask()
    assert (request.waiting, request.description, request.remember) == (False, "Run pay? amount=50", ())
    assert office.pending() == []
    [second] = office.rig.send(request.approve(), approval_user="ann")
    assert office.rig.ran == [("pay", 50)] and grants(office.rig.result) == []
    office.rig.send(second.edit({"amount": 5}))
    assert office.rig.ran == [("pay", 50), ("pay", 5)]
    assert office.ledger.audit.events(kind="decided", oldest_first=True)[0].by == "ann"


def test_the_user_can_reject_or_respond_inline(desk):
    first, second = desk.open(payments(routing="self"), script=[[PAY, PAY]]).ask()
    desk.rig.send(first.reject("No."), approval_user="ann")
    desk.rig.send(second.respond("Paid in cash."))
    assert desk.rig.ran == [] and "The user rejected" in desk.rig.told[0].content
    assert desk.rig.told[1].content == "Paid in cash."


def test_after_the_inline_timeout_only_approvers_can_decide_even_with_no_sweeper(office, later):
    [request] = office.open(payments(routing="self")).ask()
    with pytest.raises(DecisionError, match="can still confirm"):
        office.approve(request.id, by=BOB)
    later(minutes=6)
    assert [each.id for each in office.pending()] == [request.id]
    [waiting] = office.rig.send(request.approve())
    assert (waiting.waiting, office.rig.ran) == (True, []) and "approvers" in waiting.notice
    office.approve(request.id, by=BOB)
    assert office.rig.ran == [("pay", 50)] and office.kinds == ["asked", "escalated", "approve", "ran"]


def test_the_sweeper_escalates_and_then_expires(office, later):
    [request] = office.open(payments(routing="self")).ask()
    later(minutes=4)
    assert office.rig.send(None)[0].expires_at == request.expires_at
    later(minutes=2)
    assert office.sweep().escalated == 1 and pending(office.rig.snapshot)[0].waiting
    later(minutes=58)
    assert office.sweep().expired == 0
    later(minutes=2)
    assert office.sweep().expired == 1
    assert office.rig.ran == [] and "expired" in office.rig.told[0].content
    assert office.rig.snapshot.next == () and office.kinds == ["asked", "escalated", "expired"]


def test_a_deadline_holds_with_no_sweeper(desk, later):
    [request] = desk.open().ask()
    later(minutes=61)
    assert desk.pending() == []
    with pytest.raises(DecisionError, match="expired"):
        desk.approve(request.id, by=BOB)
    assert desk.rig.send(None) == [] and desk.rig.ran == []


def test_a_self_policy_and_a_delegated_one_need_both(desk):
    [request] = desk.open(payments(), Policy(name="sure", tools="pay", routing="self")).ask()
    desk.approve(request.id, by=BOB)
    assert desk.rig.ran == []
    desk.rig.send(request.approve())
    assert desk.rig.ran == [("pay", 50)]


def test_a_decision_whose_resume_never_happened_is_finished_by_the_sweep(office):
    [request] = office.open().ask()
    Inbox(office.ledger).approve(request.id, by=BOB)
    assert office.rig.ran == []
    assert office.sweep().resumed == 1 and office.rig.ran == [("pay", 50)]
    assert office.sweep().resumed == 0


@pytest.mark.parametrize("noticed_by", ["sweep", "approval"])
def test_a_request_that_the_user_walked_away_from_is_withdrawn(office, noticed_by):
    [request] = office.open().ask()
    office.rig.say("Never mind.")
    if noticed_by == "sweep":
        office.sweep()
        assert office.pending() == []
    with pytest.raises(DecisionError, match="withdrawn"):
        office.approve(request.id, by=BOB)
    assert office.rig.ran == [] and office.kinds == ["asked", "withdrawn"]


def test_sweepers_do_not_collide(desk):
    desk.open(script=[PAY, call("look", query="after")])
    for number in range(12):
        Inbox(desk.ledger).approve(desk.ask(thread_id=str(number))[0].id, by=BOB)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Inbox(desk.ledger, desk.rig.agent).sweep(wait=30), range(4)))
    assert sorted(desk.rig.ran) == [("look", "after")] * 12 + [("pay", 50)] * 12


def test_a_failing_thread_and_a_slow_one_stall_neither_the_sweep_nor_the_rest(desk, later):
    release, done = threading.Event(), threading.Event()

    @tool
    def pay(amount: float, runtime: ToolRuntime) -> str:
        """Pay."""
        thread = runtime.config["configurable"]["thread_id"]
        if thread == "failing":
            raise RuntimeError("The bank is down.")
        release.wait(30) if thread == "slow" else done.set()
        desk.rig.ran.append(thread)
        return "paid"

    desk.rig.tools = [pay]
    desk.open()
    for thread in ("failing", "slow", "fine"):
        Inbox(desk.ledger).approve(desk.ask(thread_id=thread)[0].id, by=BOB)
    assert desk.inbox.sweep(wait=0).resumed == 3
    assert done.wait(30) and "slow" not in desk.rig.ran
    release.set()
    desk.sweep()
    later(seconds=10)
    desk.sweep()
    [again] = desk.pending()
    assert (again.thread_id, sorted(desk.rig.ran)) == ("failing", ["fine", "slow"]) and "may have run" in again.notice


def test_each_agents_inbox_resumes_only_its_own_threads(desk):
    [request] = desk.open(agent="shop").ask()
    other = Inbox(desk.ledger, {"mail": desk.rig.agent})
    assert other.pending() == [] and other.approve(request.id, by=BOB).result is None
    assert other.sweep().resumed == 0 and desk.rig.ran == []
    Inbox(desk.ledger, {"shop": desk.rig.agent}).sweep(wait=30)
    assert desk.rig.ran == [("pay", 50)]


def test_an_inbox_does_not_resume_another_agents_run_with_its_own_graph(office):
    [request] = office.open(agent="shop").ask()
    shop = office.inbox
    office.redeploy(agent="mail")
    office.approve(request.id, by=BOB)
    assert office.sweep().resumed == 0 and office.rig.ran == []
    office.inbox = shop
    assert office.sweep().resumed == 1 and office.rig.ran == [("pay", 50)]


def test_the_sync_methods_resume_a_run_with_async_tools(desk):
    @tool
    async def pay(amount: float) -> str:
        """Pay."""
        desk.rig.ran.append(amount)
        return "paid"

    desk.rig.tools = [pay]
    asyncio.run(desk.open().rig.agent.ainvoke({"messages": [("user", "Go.")]}, desk.rig.config))
    assert desk.approve(desk.pending()[0].id, by=BOB).error is None and desk.rig.ran == [50]


def test_a_new_message_to_a_deep_agent_withdraws_the_request_at_once(desk):
    rig = desk.open().rig
    rig.agent = create_deep_agent(
        rig.model, rig.tools, middleware=[ApprovalMiddleware(rig.gate)], checkpointer=rig.saver
    )
    desk.ask()
    rig.say("Never mind.")
    assert desk.pending() == []


def test_the_list_is_filtered_paged_and_most_urgent_first(desk):
    def policy(amount, **options):
        return payments(name=f"p{amount}", when=lambda c: c.args["amount"] == amount, **options)

    policies = [
        policy(0, severity="low"),
        policy(1),
        policy(2, timeout="5m", role="ops"),
        policy(3, severity="critical"),
    ]
    desk.open(*policies, script=[[call("pay", amount=amount) for amount in range(4)]]).ask()

    def amounts(**listing):
        return [request.args["amount"] for request in desk.pending(**listing)]

    assert amounts() == [3, 2, 1, 0]
    assert amounts(limit=2, after=desk.pending(limit=2)[-1]) == [1, 0]
    assert (amounts(by=BOB), amounts(role="ops"), amounts(by=BOB, role="ops")) == ([3, 1, 0], [2], [])
    assert (amounts(severity="medium"), amounts(policy="p0"), amounts(tool="send")) == ([2, 1], [0], [])
    assert (amounts(requester="ann", limit=1), amounts(requester="joe")) == ([3], [])


async def test_the_async_methods_work_over_a_sync_only_checkpointer(desk, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "sync.db")) as desk.rig.saver:
        [request] = desk.open().ask()
        await desk.inbox.aapprove(request.id, by=BOB)
    assert desk.rig.ran == [("pay", 50)]
