"""The audit trail."""

import csv
import io
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from blockbuster import blockbuster_ctx
from langchain_core.tools import ToolException, tool
from pydantic import SecretStr

from langgraph_approval import Event, Gate, Inbox, Ledger, LedgerError, Policy, Rule, pending
from langgraph_approval.ledger.schema import metadata
from langgraph_approval.testing import call
from tests.policies.conftest import BOB, PAY, payments
from tests.postgres import free_port
from tests.rig import Rig

SEND = call("send", to="a")


def test_every_way_that_a_call_ends_is_recorded_once_and_told_to_the_callback(office):
    heard = []
    script = [[call("look", query="q"), SEND], SEND, call("pay", amount="x"), "Done.", call("send", to="b")]
    office.open(payments(), script=script, on_event=heard.append, agent="mail")
    [request] = office.ask()
    office.rig.send(None)
    office.rig.send(request.approve(remember="same_arguments"), approval_user="ann")
    office.ask(state={"approval_mode": "full_access"})
    events = list(office.ledger.audit.stream())
    assert [(event.kind, event.action) for event in events if event.tool != "look"] == [
        ("asked", "ask"),
        ("decided", None),
        ("ran", None),
        ("granted", "run"),
        ("ran", None),
        ("refused", "refuse"),
        ("full_access", "run"),
        ("ran", None),
    ]
    assert [(event.kind, event.args) for event in events if event.tool == "look"] == [("ran", {"query": "q"})]
    assert {(event.agent, event.requester) for event in events} == {("mail", "ann")}
    assert sorted((event.at, event.kind) for event in heard) == sorted((event.at, event.kind) for event in events)


def test_the_callback_needs_no_ledger_and_its_errors_do_not_stop_the_call(quick_rig, caplog):
    heard = []
    [request] = quick_rig.make([SEND], Gate(on_event=lambda event: heard.append(event) or 1 / 0)).say()
    quick_rig.send(request.reject("No."), approval_user="ann")
    assert [(event.kind, event.by, event.decision) for event in heard] == [
        ("asked", None, None),
        ("decided", "ann", "reject"),
    ]
    assert heard[1].reason == "No." and "ZeroDivisionError" in caplog.text


def test_an_observing_policy_records_and_leaves_the_call_to_the_rules(desk):
    watching = Policy(name="big", tools="*", enforcement="observe", when=lambda c: c.tool != "look")
    off = Policy(name="off", tools="*", enforcement="disabled")
    [request] = desk.open(watching, off, script=[[PAY, SEND, call("look", query="q")]], tools={"pay": "allow"}).ask()
    desk.rig.send(request.reject())
    assert sorted(desk.rig.ran) == [("look", "q"), ("pay", 50)]
    assert desk.ledger.audit.summary() == {"big": {"observed": 2}}


def test_secrets_are_masked_everywhere_yet_reach_the_tool_through_an_edit(office, tmp_path):
    @tool
    def login(user: str, password: SecretStr, options: dict) -> str:
        """Log in."""
        office.rig.ran.append((user, password.get_secret_value(), options))
        raise ToolException(f"Wrong password {password.get_secret_value()} or pin {options['pin']}")

    login.handle_tool_error = True
    script = [call("login", user="ann", password="hunter2", options={"pin": "s3cr3t"})]
    office.open(
        payments(tools="login"), script=script, rig_options={"tools": [login]}, tools={"login": Rule(secret="pin")}
    )
    office.ask()
    [request] = office.pending()
    assert request.args == {"user": "ann", "password": "[secret]", "options": {"pin": "[secret]"}}
    office.edit(request.id, request.args | {"user": "joe"}, by=BOB)
    assert office.rig.ran == [("joe", "hunter2", {"pin": "s3cr3t"})]
    assert office.ledger.audit.events(kind="failed")[0].reason == "Wrong password [secret] or pin [secret]"
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("ledger.db*"))
    assert b"hunter2" not in stored and b"s3cr3t" not in stored


def test_odd_text_and_large_arguments_are_stored(desk):
    text = "nul \x00 " + "x" * 100_000
    [request] = desk.open(payments(tools="send"), script=[call("send", to=text)]).ask()
    assert desk.pending()[0].args == {"to": text}
    desk.reject(request.id, by=BOB, message="\x00")
    asked = desk.ledger.audit.events(kind="asked")[0]
    assert asked.truncated and text.startswith(asked.args["to"]) and len(asked.args["to"]) < 21_000


NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def audit(ledger_url):
    with Ledger(ledger_url) as ledger:
        ledger.audit.record(
            [
                Event(
                    kind="asked",
                    at=NOON,
                    tool="pay",
                    agent="shop",
                    policies=("a", "b"),
                    severity="high",
                    requester="ann",
                ),
                Event(
                    kind="decided",
                    at=NOON,
                    tool="pay",
                    policies=("a", "b"),
                    by="bob",
                    decision="reject",
                    reason="=1+1;@x",
                ),
                Event(
                    kind="observed",
                    at=NOON + timedelta(minutes=59.999),
                    tool="send",
                    policies=("ab",),
                    args={"to": "é"},
                ),
                Event(kind="ran", at=NOON + timedelta(hours=2), tool="send", requester="bob"),
            ]
        )
        yield ledger.audit


def test_queries_summaries_and_pages(audit):
    def kinds(**filters):
        return [event.kind for event in audit.events(**filters)]

    assert kinds() == ["ran", "observed", "decided", "asked"]
    assert kinds(after=audit.events(limit=3)[-1]) == kinds(agent="shop") == kinds(severity="high") == ["asked"]
    assert kinds(policy="b") == kinds(tool="pay") == kinds(until=NOON + timedelta(seconds=1)) == ["decided", "asked"]
    assert (kinds(person="bob"), kinds(since=NOON + timedelta(hours=1))) == (["ran", "decided"], ["ran"])
    assert audit.summary(policy="a") == {"a": {"asked": 1, "decided": 1, "reject": 1}}
    assert list(audit.summary()) == ["a", "ab", "b"]
    assert audit.timeline(timedelta(hours=1)) == {
        NOON: {"asked": 1, "decided": 1, "observed": 1},
        NOON + timedelta(hours=2): {"ran": 1},
    }
    with pytest.raises(ValueError, match="Did you mean 'policy'"):
        audit.events(polcy="a")


def test_exports_hold_every_event_and_no_formula(audit):
    audit.record([Event(kind="ran", at=NOON + timedelta(days=1), tool=str(number)) for number in range(2500)])
    table, lines = io.StringIO(), io.StringIO()
    assert audit.export(table, "csv") == audit.export(lines, "jsonl") == 2504
    rows = list(csv.DictReader(io.StringIO(table.getvalue())))
    assert (rows[1]["reason"], rows[1]["policies"], rows[2]["args"]) == ("'=1+1;'@x", "a, b", '{"to": "é"}')
    objects = [json.loads(line) for line in lines.getvalue().splitlines()]
    assert objects[1]["reason"] == "=1+1;@x" and [each["tool"] for each in objects[4:]] == list(map(str, range(2500)))


def test_pruning_takes_what_is_old_and_finished(desk, later):
    done, waiting = desk.open(payments(timeout="90d"), script=[[PAY, PAY]]).ask()
    desk.approve(done.id, by=BOB)
    later(days=40)
    assert desk.ledger.audit.prune(timedelta(days=50)) == 0
    assert desk.ledger.audit.prune(timedelta(days=30)) == 4
    assert desk.ledger.requests.find(done.id) is None
    desk.approve(waiting.id, by=BOB)
    assert len(desk.rig.ran) == 2 and desk.kinds == ["approve", "ran"]


def test_the_migrations_build_the_schema_that_the_code_uses(ledger_url):
    with Ledger(ledger_url) as ledger, ledger.database.begin() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "approval_version"})
        assert compare_metadata(context, metadata) == []


def test_a_ledger_from_a_newer_release_is_refused(ledger_url):
    with Ledger(ledger_url) as ledger, ledger.database.begin() as connection:
        connection.execute(sqlalchemy.text("UPDATE approval_version SET version_num = '9999'"))
    with pytest.raises(LedgerError, match="Upgrade langgraph-approval"):
        Ledger(ledger_url)


def test_a_ledger_that_cannot_be_reached_fails_at_once_without_its_password(tmp_path):
    for url in (
        f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/db",
        f"sqlite:///{tmp_path}/no/ledger.db",
        "approvals.db",
    ):
        with pytest.raises(LedgerError, match="URL") as error:
            Ledger(url)
        assert "hunter2" not in str(error.value)


def test_an_async_run_never_blocks_its_event_loop(ledger_url, tmp_path):
    def on_disk(call):
        return tmp_path.resolve().exists()

    async def run(rig, inbox):
        requests = pending(await rig.agent.ainvoke({"messages": [("user", "Go.")]}, rig.config))
        await rig.agent.ainvoke(requests[1].approve(remember="tool"), rig.config)
        await inbox.asweep()
        return await inbox.aapprove((await inbox.apending())[0].id, by=BOB)

    with Ledger(ledger_url) as ledger, closing(Rig("node", is_async=True)) as rig:
        gate = Gate(
            tools={"look": Rule("ask", allow_if=on_disk)}, policies=[payments()], ledger=ledger, on_event=on_disk
        )
        inbox = Inbox(ledger, rig.make([[PAY, SEND, call("look", query="q")], SEND], gate).agent)
        with blockbuster_ctx():
            assert rig.wait(run(rig, inbox)).error is None
    assert sorted(name for name, _ in rig.ran) == ["look", "pay", "send", "send"]
