"""The JSON API in an ordinary FastAPI app."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from langgraph.checkpoint.postgres import PostgresSaver
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware

from langgraph_approval import Approver, Event, Gate, Ledger, LedgerRules
from langgraph_approval.server import add_approvals
from tests.server.dev import eventually
from tests.server.plain import ROLES, RULES, Site


def caller(client):
    def call(name, method, path, body=None, headers=None, **params):
        headers = ({"Authorization": f"Bearer {name}-token"} if name else {}) | (headers or {})
        return client.request(method, f"/approvals/api/{path}", json=body, params=params, headers=headers)

    return call


@pytest.fixture
def client(site):
    with TestClient(site.app) as client:
        yield client


@pytest.fixture
def api(client):
    return caller(client)


def test_every_route_refuses_anonymous_callers_and_those_without_its_role(api):
    paths = api("dave", "GET", "openapi.json").json()["paths"]
    assert "/api/requests" in paths
    for path, methods in paths.items():
        for method in methods:
            route = path.removeprefix("/api/")
            assert api(None, method, route, {}).status_code == 401, path
            if route.startswith(("audit", "settings")):
                assert api("bob", method, route, {}).status_code == 403, path
            if route.startswith("settings"):
                assert api("ida", method, route, {}).status_code == 403, path
    assert api(None, "GET", "openapi.json").status_code == 401


def test_a_request_is_read_only_by_its_approvers_its_requester_and_auditors(site, api):
    pay, post = site.ask("pay"), site.ask("post")

    def readers(path):
        return {name for name in ROLES if api(name, "GET", path).status_code == 200}

    assert (
        readers(f"requests/{pay.id}") == readers(f"requests/{pay.id}/card") == {"alice", "bob", "carol", "cleo", "ida"}
    )
    assert readers(f"requests/{post.id}") == {"alice", "gus", "carol", "cleo", "ida"}
    queues = {name: [each["tool"] for each in api(name, "GET", "requests").json()["requests"]] for name in ROLES}
    assert {name: queue for name, queue in queues.items() if queue} == {"bob": ["pay"], "gus": ["post"]}
    assert api("dave", "GET", "requests", role="finance").json()["requests"] == []
    assert api("dave", "GET", "requests", after=pay.id).status_code == 404
    assert api("dave", "GET", f"requests/{pay.id}").json() == api("dave", "GET", "requests/none").json()

    assert api("ida", "GET", f"requests/{post.id}/card").json()["decisions"] == []
    for name in ("alice", "ida", "carol"):
        assert api(name, "POST", f"requests/{post.id}/decision", {"type": "reject"}).status_code == 403
    assert api("gus", "POST", f"requests/{post.id}/decision", {"type": "approve"}).json()["status"] == "approved"
    assert eventually(lambda: site.done) == [("post", "", 0)]


def test_a_role_does_not_stand_in_for_the_general_queue_on_a_call_that_needs_both(site, api):
    site.gate.source.store.put_policy({"name": "everything", "tools": ["pay"]})
    path = f"requests/{site.ask('pay').id}"
    assert api("bob", "POST", f"{path}/decision", {"type": "approve"}).json()["status"] == "open"
    assert "general queue" in api("bob", "POST", f"{path}/decision", {"type": "approve"}).json()["detail"]
    assert api("gus", "POST", f"{path}/decision", {"type": "approve"}).json()["status"] == "approved"
    assert eventually(lambda: site.done) == [("pay", "", 0)]


def test_a_bad_decision_changes_nothing_and_a_second_one_is_refused(site, api):
    path = f"requests/{site.ask('pay', amount=900).id}/decision"
    for body, words in [
        ({"type": "edit", "args": {"amount": "many"}}, "amount"),
        ({"type": "edit", "edits": {"amount": "1,5"}}, "not valid JSON"),
        ({"type": "edit"}, "needs either args or edits"),
        ({"type": "approve", "args": {"amount": 1}}, "take neither"),
        ({"type": "approve", "by": "carol"}, "by"),
        ({"type": "accept"}, "type"),
    ]:
        reply = api("bob", "POST", path, body)
        assert (reply.status_code, words in reply.json()["detail"]) == (422, True)
    assert api("bob", "POST", path, {"type": "edit", "args": {"amount": 2**53 + 1}}).status_code == 200
    assert api("bob", "POST", path, {"type": "reject"}).status_code == 409
    assert eventually(lambda: site.done) == [("pay", "", 2**53 + 1)]


def test_pages_of_the_queue_and_the_audit_miss_nothing(site, api):
    ids = {site.ask("pay", amount=amount).id for amount in range(5)}
    for name, path, key, field in (
        ("bob", "requests", "requests", "id"),
        ("ida", "audit/events", "events", "request_id"),
    ):
        seen, params = [], {}
        while params.get("after", True):
            page = api(name, "GET", path, limit=2, **params).json()
            seen, params = seen + [each[field] for each in page[key]], {"after": page["next"]}
        assert sorted(seen) == sorted(ids)


def test_arguments_that_json_cannot_carry_do_not_break_the_queue(site, api):
    request = site.ask("pay", amount=float("inf"))
    site.ledger.audit.record([Event(kind="refused", tool="pay\0", args={"text": "\ud800"})])
    for path in ("requests", f"requests/{request.id}/card"):
        json.loads(api("bob", "GET", path).text, parse_constant=pytest.fail)
    assert api("ida", "GET", "audit/events", kind="refused").json()["events"][0]["args"] == {"text": "\ud800"}
    assert api("ida", "GET", "audit/export").status_code == 200


def test_the_audit_is_filtered_counted_and_exported(site, api):
    site.ask("search", text="=cmd()")
    api("bob", "POST", f"requests/{site.ask('pay').id}/decision", {"type": "reject"})
    summary = api("ida", "GET", "audit/summary").json()
    assert (summary["searches"]["observed"], summary["payments"]["reject"]) == (1, 1)
    [event] = api("ida", "GET", "audit/events", person="bob", kind="decided").json()["events"]
    assert (event["tool"], event["decision"]) == ("pay", "reject")
    assert list(api("ida", "GET", "audit/timeline", step=10**8, kind="observed").json().values()) == [{"observed": 1}]
    assert api("ida", "GET", "audit/events", until="2020-01-01").json()["events"] == []
    [row] = csv.DictReader(api("ida", "GET", "audit/export", kind="observed").text.splitlines())
    assert (row["tool"], row["policies"]) == ("search", "searches")


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://other"}, {"Origin": "null"}],
)
def test_another_site_cannot_use_the_session(site, api, headers):
    path = f"requests/{site.ask('pay').id}/decision"
    cookie = api("bob", "POST", "session").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert api(None, "POST", path, {"type": "approve"}, headers).status_code == 403
    assert api(None, "GET", "requests", headers=headers).status_code == 403
    assert api(None, "POST", path, {"type": "reject"}, {"Origin": "http://testserver"}).status_code == 200


def test_signing_in_and_out(api):
    assert "Secure" not in api("bob", "POST", "session").headers["set-cookie"]
    assert api(None, "GET", "session").json()["name"] == "bob"
    api(None, "DELETE", "session")
    assert api(None, "GET", "session").status_code == 401
    behind_tls = {"Origin": "https://testserver"}
    assert "Secure" in api("bob", "POST", "session", headers=behind_tls).headers["set-cookie"]


def test_a_large_body_is_read_only_from_someone_who_may_decide(site, api, client):
    assert api(None, "POST", "requests/x/decision", {}, {"Content-Length": str(10**9)}).status_code == 413
    assert api(None, "POST", "settings/policies", {"name": "x" * 300_000}).status_code == 413

    def unread():
        pytest.fail("The body was read.")
        yield

    path, text = f"requests/{site.ask('pay').id}/decision", "x" * 2_000_000
    for name, status in {"nobody": 401, "dave": 404, "alice": 403, "ida": 403}.items():
        headers = {"Authorization": f"Bearer {name}-token", "Content-Type": "application/json"}
        assert client.post(f"/approvals/api/{path}", content=unread(), headers=headers).status_code == status
    assert api("bob", "POST", path, {"type": "edit", "args": {"text": text}}).status_code == 200
    assert eventually(lambda: site.done) == [("pay", text, 0)]


def test_a_body_that_is_not_json_is_named_as_such(site, client):
    bodies = [("json", ""), ("json", '{"type":'), ("json", "[]"), ("x-www-form-urlencoded", '{"type": "approve"}')]
    for name, path in ("bob", f"requests/{site.ask('pay').id}/decision"), ("carol", "settings/policies?revision=1"):
        for kind, body in bodies:
            headers = {"Authorization": f"Bearer {name}-token", "Content-Type": f"application/{kind}"}
            reply = client.post(f"/approvals/api/{path}", content=body, headers=headers)
            assert (reply.status_code, "must be a JSON object" in reply.json()["detail"]) == (422, True)


def test_an_admins_change_reaches_the_gate_and_a_stale_one_is_refused(site, api):
    first = api("carol", "GET", "settings").json()["revision"]
    body = {"tool": "mail", "state": "allow"}
    now = api("carol", "PUT", "settings/tool", body, revision=first, agent="sales").json()["revision"]
    assert site.ask("mail") is None
    assert "# It only reads." in site.rule_file.read_text()

    saved, policy = site.rule_file.read_text(), {"name": "a/b", "tools": ["mail"], "agents": []}
    assert api("cleo", "PUT", "settings/tool", body | {"state": "disabled"}, revision=first).status_code == 409
    assert api("cleo", "POST", "settings/policies", policy, revision=first).status_code == 409
    for changes, words in [
        ({"name": "payments"}, "already"),
        ({"timeout": "60"}, "Give its unit"),
        ({"when": "args.amount >"}, "when"),
        ({"agents": ["sails"]}, "Did you mean 'sales'"),
    ]:
        assert words in api("cleo", "POST", "settings/policies", policy | changes, revision=now).json()["detail"]
    assert api("cleo", "PUT", "settings/tool", body).status_code == 422
    assert site.rule_file.read_text() == saved

    now = api("cleo", "POST", "settings/policies", policy, revision=now).json()["revision"]
    assert site.ask("mail") is None
    attach = {"policy": "a/b", "attached": True}
    now = api("cleo", "PUT", "settings/attachment", attach, revision=now, agent="sales").json()["revision"]
    assert site.ask("mail").policy == "a/b"
    api("cleo", "DELETE", "settings/policies/a%2Fb", revision=now).raise_for_status()
    assert site.ask("mail") is None


def test_a_gate_that_would_ignore_the_admins_is_refused(site):
    with pytest.raises(ValueError, match="load_gate"):
        add_approvals(FastAPI(), site.inbox, gates=[site.gate, Gate(agent="support")])


def test_an_app_keeps_its_lifespan_and_its_authentication_and_gains_the_sweeper(tmp_path):
    class Keys(AuthenticationBackend):
        async def authenticate(self, connection):
            if connection.headers.get("x-api-key") == "bob-token":
                return AuthCredentials(["finance"]), SimpleUser("bob")
            return None

    @asynccontextmanager
    async def lifespan(app):
        yield {"word": "kept"}

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(AuthenticationMiddleware, backend=Keys())

    @app.get("/{anything:path}")
    def own(request: Request):
        return request.state.word

    site = Site(tmp_path, app=app, authenticate=None, token_header="X-API-Key", sweep_every=timedelta(seconds=0.05))
    request = site.ask("pay")
    with site.ledger, TestClient(app) as client:
        api = caller(client)
        assert client.get("/own").json() == "kept"
        assert api(None, "GET", "requests").status_code == 401
        assert len(api(None, "GET", "requests", headers={"x-api-key": "bob-token"}).json()["requests"]) == 1
        assert api("bob", "POST", "session").status_code == 204
        assert len(api(None, "GET", "requests").json()["requests"]) == 1
        with time_machine.travel(datetime.now(UTC) + timedelta(hours=2)):
            eventually(lambda: site.ledger.audit.events(kind="expired", request_id=request.id))


def test_it_works_behind_a_proxy_that_strips_a_prefix(site):
    with TestClient(site.app, root_path="/office") as client:
        assert "console.js" in client.get("/approvals?request=1").text
        assert caller(client)("bob", "GET", "openapi.json").json()["servers"] == [{"url": "/office/approvals"}]
        assert client.get("/approvals-of-yours").status_code == 404


def test_an_app_without_authentication_says_what_it_lacks(tmp_path):
    site = Site(tmp_path, authenticate=None)
    with site.ledger:
        reply = caller(TestClient(site.app))("bob", "GET", "requests")
    assert (reply.status_code, "authenticate=" in reply.json()["detail"]) == (501, True)


def test_a_wrong_kind_of_user_lets_nobody_in(tmp_path):
    site = Site(tmp_path, authenticate=lambda: "bob")
    with site.ledger, pytest.raises(TypeError, match="must return an Approver"):
        caller(TestClient(site.app))("bob", "GET", "requests")


def test_two_replicas_on_postgresql_run_an_approved_call_once_and_share_their_rules(tmp_path, postgres_url):
    def person(request: Request):
        return Approver(request.headers["authorization"], {"finance", "admin"})

    with ExitStack() as stack:
        LedgerRules(stack.enter_context(Ledger(postgres_url))).write(RULES)
        sites, apis = [], []
        for _ in range(2):
            saver = stack.enter_context(PostgresSaver.from_conn_string(postgres_url))
            saver.setup()
            rules = LedgerRules(stack.enter_context(Ledger(postgres_url)))
            sites.append(Site(tmp_path, rules, saver=saver, authenticate=person))
            apis.append(caller(stack.enter_context(TestClient(sites[-1].app))))

        for amount in range(3):
            path = f"requests/{sites[0].ask('pay', amount=amount).id}/decision"
            with ThreadPoolExecutor(2) as pool:
                replies = pool.map(lambda api, path=path: api("bob", "POST", path, {"type": "approve"}), apis)
            assert sorted(reply.status_code for reply in replies) == [200, 409]
        eventually(lambda: not sites[0].ledger.wakes.due(None, 1))
        assert sorted(sites[0].done + sites[1].done) == [("pay", "", amount) for amount in range(3)]

        changes = [
            api("carol", "PUT", "settings/tool", {"tool": "mail", "state": "allow"}, revision="1") for api in apis
        ]
        assert [reply.status_code for reply in changes] == [200, 409]
        assert sites[1].ask("mail") is None
