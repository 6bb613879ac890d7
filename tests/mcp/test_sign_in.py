"""Sign-in, refresh and disconnect, against an OAuth-protected server on the SDK."""

import asyncio
import logging
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import time_machine
from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import Response

from langgraph_approval import Approver, Gate, Ledger, Policy, pending
from langgraph_approval.inbox.inbox import Inbox
from langgraph_approval.ledger.schema import sealed
from langgraph_approval.mcp import McpServers, pending_sign_ins
from langgraph_approval.testing import call
from tests.mcp.kit import by_name, load, use
from tests.mcp.protected import Protected
from tests.postgres import free_port

KEY = "0123456789abcdef" * 2


def board(site, **options):
    return {"board": {"url": site.url, **options}}


def connect(servers, site, user, **options):
    return asyncio.run(servers.connect("board", user=user, **{"open_url": site.browser(user)} | options))


def standing(servers, user):
    status = asyncio.run(servers.load(user=user))["board"]
    return status.state, status.authorization


@pytest.fixture
def servers(site, serve):
    """With Alice signed in."""
    connect(servers := serve(board(site)), site, "alice")
    return servers


@pytest.fixture
def post(servers):
    return by_name(servers, user="alice")["board_post"]


def test_the_whole_cycle_for_two_users(site, serve, caplog, token_dir):
    caplog.set_level(logging.DEBUG)
    servers = serve(board(site))
    assert (standing(servers, "alice"), load(servers, user="alice")) == (("auth_required", "not_connected"), [])
    assert connect(servers, site, "alice").tools == ("board_post",)
    post = by_name(servers, user="alice")["board_post"]
    for stranger in "bob", None:
        assert "needs a sign-in. The call did not run." in use(post, stranger, text="0").text

    connect(servers, site, "bob")
    assert standing(servers, "alice") == standing(servers, "bob") == ("enabled", "connected")
    assert [use(post, user, text="1").text for user in ("alice", "bob")] == ["posted as alice", "posted as bob"]
    site.expire("alice")
    use(post, "alice", text="2")
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=59, seconds=45)):
        use(post, "bob", text="2")
    assert site.issuer.refreshed == ["alice", "bob"]

    assert [stat.S_IMODE(path.stat().st_mode) for path in (token_dir, *token_dir.iterdir())] == [0o700] + [0o600] * 5
    shown = repr([servers.status(user=user)["board"].debug for user in ("alice", "bob")]) + caplog.text
    assert not [token for token in site.issuer.issued if token in shown]

    gone = asyncio.run(servers.disconnect("board", user="alice"))
    assert (gone.state, gone.authorization, gone.tools) == ("auth_required", "not_connected", ())
    assert [use(post, user, text="3").status for user in ("alice", "bob")] == ["error", "success"]
    assert {token.subject for token in (site.issuer.access | site.issuer.refresh).values()} == {"bob"}
    asyncio.run(servers.disconnect("board", user="bob"))
    assert [path.name for path in token_dir.iterdir() if path.stat().st_size] == []
    assert site.posted == [("alice", "1"), ("bob", "1"), ("alice", "2"), ("bob", "2"), ("bob", "3")]


async def test_one_graph_serves_many_users_at_once_each_on_their_own_connection(site, serve, one_rig):
    servers, users = serve(board(site)), ["alice", "bob", "carol"]
    await asyncio.gather(*(servers.connect("board", user=user, open_url=site.browser(user)) for user in users))

    def script(messages):
        return call("board_post", text=messages[0].content) if len(messages) == 1 else "Done."

    agent = one_rig.make(script, Gate(), await servers.tools(user="alice")).agent

    async def chat(number, user):
        config = {"configurable": {"thread_id": str(number), "approval_user": user}}
        [request] = pending(await agent.ainvoke({"messages": [user]}, config))
        await agent.ainvoke(request.approve(), config)

    await asyncio.gather(*(chat(number, user) for number, user in enumerate(users * 4)))
    assert sorted(site.posted) == sorted((user, user) for user in users * 4)
    assert sorted(map(sorted, site.sessions.values())) == [[user] for user in users]
    checkpoints = repr([vars(one_rig.saver)])
    assert "board_post" in checkpoints and not [token for token in site.issuer.issued if token in checkpoints]


@pytest.mark.parametrize("resumer", ["bob", None])
def test_a_call_stays_its_requesters_whoever_resumes_it(site, servers, post, one_rig, resumer):
    asyncio.run(servers.connect("board", user=resumer, open_url=site.browser("bob")))
    [request] = one_rig.make([call("board_post", text="hi")], Gate(), [post]).say(approval_user="alice")
    one_rig.send(request.approve(), approval_user=resumer)
    assert site.posted == [("alice", "hi")]


def test_a_tool_that_is_invoked_directly_honours_the_user_in_its_config(site, servers, post):
    asyncio.run(servers.connect("board", open_url=site.browser("operator")))
    for tool in post, *Gate(default="allow").wrap([post]):
        for user in "alice", "bob":
            tool.invoke({"text": user}, {"configurable": {"approval_user": user}})
    assert site.posted == [("alice", "alice")] * 2


@pytest.mark.parametrize("rotates", [True, False])
def test_restarted_workers_share_one_refresh(site, servers, serve, rotates):
    site.issuer.rotates = rotates
    workers = [by_name(serve(board(site)), user="alice")["board_post"] for _ in range(2)]
    for _ in range(2):
        site.expire("alice")
        with ThreadPoolExecutor(4) as pool:
            told = list(pool.map(lambda post: use(post, "alice", text="hi").text, workers * 2))
        assert told == ["posted as alice"] * 4
    assert (site.issuer.refreshed, len(site.posted)) == (["alice"] * 2, 8)


def test_an_outage_of_the_authorization_server_does_not_sign_anyone_out(site, servers, post):
    site.expire("alice")
    site.interfere = lambda request, body: Response(status_code=503) if request["path"] == "/token" else None
    assert "Try again later. The call did not run." in use(post, "alice", text="1").text
    assert standing(servers, "alice") == ("error", "connected")
    site.interfere = lambda request, body: None
    use(post, "alice", text="2")
    assert site.posted == [("alice", "2")]


def test_a_sign_in_that_lapses_during_the_pause_keeps_the_call_and_its_approval(quick_rig, site, servers, serve, post):
    rig = quick_rig.make([call("board_post", text="hi")], Gate(), [post])
    [request] = rig.say(approval_user="alice")
    site.expire("alice", for_good=True)
    assert rig.send(request.edit({"text": "hello"}), approval_user="alice") == []
    [waiting] = pending_sign_ins(rig.result)
    assert (waiting.server, waiting.user, waiting.tool) == ("board", "alice", "board_post")
    assert servers.status(user="alice")["board"].error == "The sign-in has lapsed."

    restarted = serve(board(site))
    rig.redeploy(tools=load(restarted, user="alice")).send(waiting.retry(), approval_user="alice")
    [waiting] = pending_sign_ins(rig.snapshot)
    assert site.posted == []

    connect(restarted, site, "alice")
    assert rig.send(waiting.retry(), approval_user="alice") == pending_sign_ins(rig.result) == []
    assert site.posted == [("alice", "hello")]
    assert rig.told[0].text.endswith("posted as alice")


def test_a_call_that_is_given_up_never_runs_though_the_user_has_signed_in(quick_rig, site, servers, post):
    calls = [call("board_post", text="dropped"), call("board_post", text="kept")]
    rig = quick_rig.make([calls], Gate(), [post])
    requests = rig.say(approval_user="alice")
    site.expire("alice", for_good=True)
    rig.send(requests[0].approve(), approval_user="alice")
    [waiting] = pending_sign_ins(rig.result)
    connect(servers, site, "alice")
    rig.send(waiting.reject(), approval_user="alice")
    rig.send(requests[1].approve(), approval_user="alice")
    assert site.posted == [("alice", "kept")]
    assert rig.told[0].text.endswith("The call did not run.")


@pytest.mark.parametrize("lapsed", [False, True])
def test_the_inbox_resumes_on_the_requesters_connection(site, post, one_rig, stack, lapsed):
    ledger = stack.enter_context(Ledger("sqlite://"))
    gate = Gate(ledger=ledger, policies=[Policy(name="posts", tools=["board_*"], role="editor")])
    one_rig.make([call("board_post", text="hi")], gate, [post]).say(approval_user="alice", approval_unattended=True)
    if lapsed:
        site.expire("alice", for_good=True)
    inbox = Inbox(ledger, one_rig.agent)
    inbox.approve(inbox.pending()[0].id, by=Approver("bob", roles={"editor"}))
    assert site.posted == ([] if lapsed else [("alice", "hi")])
    assert one_rig.told[0].text.endswith("has lapsed. The call did not run." if lapsed else "posted as alice")


def test_tokens_in_the_ledger_are_encrypted_and_tied_to_their_user(site, serve, stack, ledger_url, token_dir):
    ledger = stack.enter_context(Ledger(ledger_url))
    with pytest.raises(ValueError, match="APPROVAL_TOKEN_KEY"):
        McpServers(board(site), ledger=ledger)
    servers = serve(board(site), ledger=ledger, key=KEY)
    connect(servers, site, "alice"), connect(servers, site, "bob")
    site.expire("alice")
    assert standing(serve(board(site), ledger=ledger, key=KEY), "alice") == ("enabled", "connected")
    with ledger.database.begin() as connection:
        rows = {key: value for key, value in connection.execute(sealed.select()) if "." not in key}
    assert len(rows) == 2 and not token_dir.exists()
    assert not [token for token in site.issuer.issued for value in rows.values() if token.encode() in value]
    other_key = serve(board(site), ledger=ledger, key=KEY[::-1])
    assert "do not open with this key" in asyncio.run(other_key.load(user="alice"))["board"].error

    with ledger.database.begin() as connection:
        for key, value in zip(rows, reversed(rows.values()), strict=True):
            connection.execute(sealed.update().where(sealed.c.key == key).values(value=value))
    assert standing(servers, "alice")[0] == "error"
    assert asyncio.run(servers.disconnect("board", user="alice")).state == "auth_required"


def test_tokens_do_not_follow_a_name_to_another_server(servers, serve, stack):
    other, heard = stack.enter_context(Protected()), []
    other.interfere = lambda request, body: heard.append(dict(request["headers"]).get(b"authorization"))
    assert standing(serve(board(other)), "alice") == ("auth_required", "not_connected")
    assert heard == [None]


def test_a_sign_in_that_is_declined_or_left_says_so_and_stores_nothing(site, serve, token_dir, caplog):
    servers = serve(board(site))
    with pytest.raises(ConnectionError, match="access_denied"):
        connect(servers, site, "alice", open_url=site.browser(None))
    with pytest.raises(TimeoutError, match="Nobody signed in"):
        connect(servers, site, "alice", open_url=lambda url: None, timeout=0.2)
    with pytest.raises(ValueError, match="not where this sign-in ended"):
        connect(servers, site, "alice", open_url=lambda url: f"{site.base}/callback?code=1")
    site.interfere = lambda request, body: request["path"] == "/token" and Response('{"accessToken": "sesame"}')
    with pytest.raises(ConnectionError, match="Invalid token response") as malformed:
        connect(servers, site, "alice")
    assert "sesame" not in f"{malformed.value} {caplog.text}"
    assert not token_dir.exists()


def test_only_this_sign_ins_own_return_is_taken(site, serve):
    async def browser(url):
        async with httpx.AsyncClient(cookies={"user": "alice"}, follow_redirects=True) as client:
            back = httpx.URL(url).params["redirect_uri"]
            assert (await client.get(back, params={"code": "old", "state": "old"})).status_code == 404
            await client.get(url)

    assert connect(serve(board(site)), site, "alice", open_url=browser).authorization == "connected"


def test_a_web_host_brings_the_browser_back_itself(site, serve):
    def browser(url):
        login = httpx.get(url).headers["location"]
        return httpx.get(login, cookies={"user": "alice"}).headers["location"]

    back = f"{site.base}/back"
    assert connect(serve(board(site)), site, "alice", open_url=browser, redirect_uri=back).state == "enabled"


def test_a_server_without_registration_takes_a_client_from_the_connection(serve, stack):
    site, port = stack.enter_context(Protected(registration=False)), free_port()
    with pytest.raises(ConnectionError, match="client_id"):
        connect(serve(board(site)), site, "alice")
    site.issuer.clients["app"] = OAuthClientInformationFull(
        client_id="app",
        client_secret="app-secret",
        token_endpoint_auth_method="client_secret_post",
        redirect_uris=[f"http://127.0.0.1:{port}/callback"],
    )
    oauth = {"clientId": "app", "clientSecret": "app-secret", "callbackPort": port}
    status = connect(serve(board(site, oauth=oauth)), site, "alice")
    assert status.state == "enabled" and "app-secret" not in repr(status.debug)


def test_a_call_that_needs_a_wider_scope_asks_for_it(site, servers, post):
    def demand(request, body):
        if b"tools/call" in body and not any("write" in token.scopes for token in site.issuer.access.values()):
            return Response(None, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'})
        return None

    site.interfere = demand
    assert "more permissions" in use(post, "alice", text="1").text
    assert standing(servers, "alice") == ("enabled", "not_connected")
    assert connect(servers, site, "alice").authorization == "connected"
    use(post, "alice", text="2")
    assert site.posted == [("alice", "2")]


def test_a_callback_port_that_is_taken_is_named(site, serve):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConnectionError, match="change callback_port"):
        connect(serve(board(site, oauth={"callback_port": taken.getsockname()[1]})), site, "alice")
