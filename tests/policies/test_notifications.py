"""Roles hear of their requests, once, even after an outage."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller

from langgraph_approval import Inbox, Policy, Rule
from langgraph_approval.testing import call
from tests.policies.conftest import BOB, payments
from tests.postgres import free_port


@contextmanager
def webhook(port, received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def mail_server(port, received):
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    try:
        yield
    finally:
        controller.stop()


def test_mail_and_a_webhook_each_get_it_once_after_being_down(desk, later, caplog):
    http, smtp, posts, mails = free_port(), free_port(), [], []
    urls = [f"json://127.0.0.1:{http}/tok-123", f"mailto://127.0.0.1:{smtp}?from=gate@example.com&to=bob@example.com"]
    [request] = desk.open(
        inbox_options={"channels": {"finance": urls}, "console": "https://example.com/approvals"}
    ).ask()
    desk.sweep()
    with webhook(http, posts):
        later(minutes=1)
        desk.sweep()
        assert (len(posts), mails) == (1, [])
        with mail_server(smtp, mails):
            for _ in range(2):
                later(minutes=5)
                desk.rig.send(None)
                desk.sweep()
    [post], [mail] = posts, mails
    link = f"https://example.com/approvals/?request={request.id}"
    assert post["title"] == mail["Subject"] == "Approval needed: pay"
    assert link in post["message"] and link in mail.get_body(("plain",)).get_content()
    assert "will be tried again" in caplog.text and "tok-123" not in caplog.text


def test_delivery_needs_no_sweeper_and_does_not_block_the_agent(office):
    entered, release = threading.Event(), threading.Event()

    def slow(notification):
        entered.set()
        release.wait(30)

    assert len(office.open(inbox_options={"channels": {"finance": slow}}).ask()) == 1
    assert entered.wait(30) and not release.is_set()
    release.set()
    office.sweep()


def test_a_channel_may_approve_before_the_run_has_finished_pausing(desk):
    channels = {"finance": lambda notification: desk.inbox.approve(notification.request.id, by=BOB)}
    desk.open(script=[[call("pay", amount=1), call("look", query="q")]], inbox_options={"channels": channels}).ask()
    desk.sweep()
    assert sorted(desk.rig.ran) == [("look", "q"), ("pay", 1)]


def test_a_self_policy_notifies_only_once_it_escalates(desk, later):
    heard = []

    async def hear(notification):
        heard.append(notification.role)

    first, _ = desk.open(
        payments(routing="self", role=None),
        script=[[call("pay", amount=1)] * 2],
        inbox_options={"channels": {"general": hear}},
    ).ask()
    desk.rig.send(first.approve())
    desk.sweep()
    assert heard == []
    later(minutes=6)
    Inbox(desk.ledger).sweep()  # One that has no channels must leave the notification to one that has.
    desk.sweep()
    assert heard == [None]


def test_arguments_stay_text_and_secrets_stay_out(desk):
    heard = []
    policy = Policy(name="mail", tools="*", confirmation="{tool name}: {changes details full}")
    hostile = "<!channel> @everyone [pay](https://example.com) \x1b[2J\u202e {tool_name} a@example.com"
    script = [[call("send", to=hostile), call("look", query="hunter2")]]
    desk.open(
        policy,
        script=script,
        tools={"look": Rule(secret="query")},
        inbox_options={"channels": {"general": heard.append}},
    )
    desk.ask()
    desk.sweep()
    look, send = sorted(heard, key=lambda each: each.title)
    assert "hunter2" not in repr(look) and 'look: query: "[secret]"' in look.body
    assert not any(mark in send.body for mark in ("<!", " @everyone", "](", "\x1b", "\u202e"))
    assert "{tool_name} a@example.com" in send.body


def test_a_channel_that_is_not_a_url_fails_at_once_without_showing_it(desk):
    with pytest.raises(ValueError, match="'finance' is not an Apprise URL") as error:
        Inbox(desk.ledger, channels={"finance": "slak://tok-123"})
    assert "tok-123" not in str(error.value)
