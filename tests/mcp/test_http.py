"""Faults of streamable HTTP, and what each says about whether the call ran."""

import asyncio

import pytest
from mcp.server.streamable_http import EventMessage, EventStore
from starlette.responses import HTMLResponse, Response

from langgraph_approval.mcp import link
from tests.mcp.kit import by_name, soon, use
from tests.mcp.protected import Protected


class Events(EventStore):
    def __init__(self):
        self.kept = []

    async def store_event(self, stream_id, message):
        self.kept.append((stream_id, message))
        return str(len(self.kept))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.kept[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.kept, 1):
            if number > int(last_event_id) and stream_id == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


@pytest.fixture
def opened(stack, serve):
    def make(**options):
        site = stack.enter_context(Protected(auth=False, **options))
        servers = serve({"board": {"transport": "streamable_http", "url": site.url}}, call_timeout=20)
        return site, servers, by_name(servers)["board_post"]

    return make


def test_a_server_without_sign_in_needs_none(opened):
    _, servers, _ = opened()
    shown = []
    status = asyncio.run(servers.connect("board", open_url=shown.append))
    assert (status.state, status.authorization, shown) == ("enabled", "not_required", [])


@pytest.mark.parametrize("json_response", [False, True])
async def test_calls_run_side_by_side_and_one_refusal_spares_the_others(opened, json_response):
    site, _, post = await asyncio.to_thread(opened, json_response=json_response)
    site.interfere = lambda request, body: Response(status_code=429) if b"refused" in body else None
    first = asyncio.create_task(post.ainvoke({"text": "meet"}))
    await asyncio.to_thread(soon, lambda: site.posted)
    assert (await post.ainvoke({"text": "refused"})).endswith("429 Too Many Requests. The call did not run.")
    await post.ainvoke({"text": "meet"})
    assert (await first)[0]["text"] == "posted as None"


@pytest.mark.parametrize("json_response", [False, True])
def test_an_answer_that_is_cut_off_is_noticed_at_once_and_not_repeated(opened, json_response):
    site, _, post = opened(json_response=json_response)
    told = use(post, text="cut").text
    assert "it may have run" in told and "within" not in told
    assert use(post, text="next").status == "success"
    assert site.posted == [(None, "cut"), (None, "next")]


def test_an_answer_that_the_server_hands_over_later_still_arrives(opened):
    site, _, post = opened(event_store=Events(), retry_interval=10)
    assert (use(post, text="poll").text, len(site.posted)) == ("posted as None", 1)


def test_an_answer_that_cannot_be_fetched_later_is_not_waited_for(opened):
    site, _, post = opened(event_store=Events(), retry_interval=10)
    site.interfere = lambda request, body: b"last-event-id" in dict(request["headers"]) and Response(status_code=502)
    told = use(post, text="poll").text
    assert ("it may have run" in told, "within" in told, len(site.posted)) == (True, False, 1)


def test_a_gateway_error_may_hide_a_call_that_ran(opened):
    site, _, post = opened()
    seen = []
    site.interfere = lambda request, body: b"tools/call" in body and (seen.append(body) or Response(status_code=504))
    assert "it may have run" in use(post, text="hi").text
    assert len(seen) == 1


def test_a_server_that_restarts_gets_a_new_session(opened):
    site, servers, post = opened()
    site.__exit__(), site.__enter__()
    assert use(post, text="1").status == "success"
    site.__exit__()
    assert "cannot be reached" in (told := use(post, text="2").text) and told.endswith("did not run.")
    assert servers.status()["board"].state == "error"
    site.__enter__()
    use(post, text="3")
    assert (site.posted, servers.status()["board"].state) == ([(None, "1"), (None, "3")], "enabled")


def test_a_users_idle_session_is_closed_and_made_again(opened, monkeypatch):
    monkeypatch.setattr(link, "_IDLE", 0.5)
    (site, _, post), methods = opened(), []
    site.interfere = lambda request, body: methods.append(request["method"])
    use(post, "alice", text="1")
    soon(lambda: "DELETE" in methods)
    use(post, "alice", text="2")
    assert len(site.sessions) == len(site.posted) == 2


def test_wrong_addresses_and_credentials_are_named_without_their_secrets(site, serve, caplog):
    caplog.set_level("DEBUG")
    answers = {"/": HTMLResponse("<p>Welcome</p>"), "/keyed": Response(status_code=401)}
    site.interfere = lambda request, body: answers.get(request["path"])
    connections = {
        "page": {"url": site.base},
        "path": {"url": f"{site.base}/wrong?key=sesame-1"},
        "key": {"url": site.url, "headers": {"Authorization": "Bearer sesame-2"}},
        "header": {"url": f"{site.base}/keyed", "headers": {"X-API-Key": "sesame-4"}},
        "typed": {"url": site.url, "headers": {"X-Key": "sesame\n-3"}},
    }
    found = asyncio.run(serve(connections).load())
    assert {status.state for status in found.values()} == {"error"}
    assert "web page" in found["page"].error and "404" in found["path"].error and "credentials" in found["key"].error
    assert "credentials" in found["header"].error
    logged = repr([record.getMessage() for record in caplog.records if record.name.startswith(("httpx", "mcp.client"))])
    assert "?key=[secret]" in logged and "sesame" not in logged
    assert "sesame" not in repr([(status.error, status.debug) for status in found.values()])
