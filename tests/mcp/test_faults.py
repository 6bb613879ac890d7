"""Servers that hang, die or change, and callers that come and go."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_approval import Gate, Server, SetupError
from langgraph_approval.mcp import McpServers
from langgraph_approval.testing import call
from tests.mcp.kit import Wayward, by_name, definition, load, soon, use


def test_servers_that_hang_or_are_missing_cost_only_their_own_tools(tmp_path, wayward):
    hung = [Wayward(tmp_path / name).switch("hang") for name in ("hung1", "hung2")]
    connections = {each.folder.name: each.connection for each in (*hung, wayward)}
    with McpServers(connections | {"absent": {"command": "no-such-program --flag"}}, timeout=1) as servers:
        assert servers.status()["hung1"].state == "loading"
        soon(lambda: all(each.started for each in hung))
        assert servers.status()["hung1"].state == "loading", "the second started only after the first had failed"
        assert list(by_name(servers)) == ["wayward_act", "wayward_announce"]
        status = servers.status()
        assert (status["hung2"].state, status["hung2"].error) == ("error", "It did not answer within 1 s.")
        assert "no command 'no-such-program --flag'" in status["absent"].error

        # Later loads retry it in the background, and do not wait for it again.
        hung[0].switch("hang", on=False)
        hung[1].switch("hang", on=False)
        assert "hung1_act" not in by_name(servers)
        soon(lambda: servers.status()["hung1"].state == "enabled")
    assert not [pid for each in (*hung, wayward) for pid in each.running]


def test_an_approved_call_whose_server_is_killed_becomes_a_new_request(quick_rig, wayward, serve):
    servers = serve({"w": wayward.connection})
    [request] = quick_rig.make([call("w_act")], Gate(), load(servers)).say()
    wayward.switch("die")
    [again] = quick_rig.send(request.approve(remember="tool"))
    assert "may have run" in again.notice
    assert len(wayward.calls) == 1
    assert servers.status()["w"].state == "error"

    assert quick_rig.send(again.approve()) == []
    assert (len(wayward.calls), quick_rig.told[0].text, servers.status()["w"].state) == (2, "act done", "enabled")


@pytest.mark.parametrize("fault", ["die", "stall"])
def test_an_allowed_call_without_an_answer_is_reported_and_not_repeated(one_rig, wayward, serve, fault):
    tools = load(serve({"w": wayward.switch(fault).connection}, call_timeout=0.3))
    one_rig.make([call("w_act")], Gate(default="allow"), tools).say()
    assert (one_rig.told[0].status, "it may have run" in one_rig.told[0].text) == ("error", True)
    assert len(wayward.calls) == 1


def test_a_connection_is_held_and_is_made_again_once_lost(wayward, serve):
    servers = serve({"w": wayward.connection})
    act = by_name(servers)["w_act"]
    use(act), use(act), load(servers)
    [pid] = wayward.started

    os.kill(pid, signal.SIGKILL)
    soon(lambda: servers.status()["w"].state == "error")
    wayward.switch("crash")
    assert "Cannot log in" in (told := use(act).text) and "did not run" in told
    wayward.switch("crash", on=False)
    assert (use(act).text, len(wayward.calls)) == ("act done", 3)


def test_a_server_that_hangs_later_is_started_afresh(wayward, serve):
    act = by_name(serve({"w": wayward.connection}, timeout=1, call_timeout=0.5))["w_act"]
    wayward.switch("freeze")
    told = [use(act).text.rpartition(". ")[2] for _ in range(3)]
    assert told == ["The outcome of the call is unknown: it may have run.", "The call did not run.", "act done"]
    assert (len(wayward.started), len(wayward.calls)) == (2, 1)


def test_tools_outlive_the_tasks_loops_and_threads_that_use_them(wayward):
    async def cell(work):
        return await asyncio.create_task(work)

    servers = asyncio.run(cell(McpServers({"w": wayward.connection}).__aenter__()))
    act = by_name(servers)["w_act"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: act.invoke({"n": n}) if n % 2 else asyncio.run(cell(act.ainvoke({"n": n}))), range(20)))
    asyncio.run(cell(servers.__aexit__(None, None, None)))
    assert sorted(args["n"] for _, args in wayward.calls) == list(range(20))
    assert (len(wayward.started), wayward.running) == (1, [])
    with pytest.raises(SetupError, match="is closed"):
        act.invoke({})


async def test_a_cancelled_caller_does_not_take_the_connection_with_it(wayward, serve):
    servers = serve({"w": wayward.switch("stall").connection})
    loading = asyncio.create_task(servers.tools())
    await asyncio.sleep(0)
    loading.cancel()
    act, _ = await servers.tools()
    calling = asyncio.create_task(act.ainvoke({}))
    await asyncio.to_thread(soon, lambda: wayward.calls)
    calling.cancel()
    async with servers:  # A second user of the object leaves it open for the first.
        pass
    assert (await act.ainvoke({"n": 2}))[0]["text"] == "act done"
    assert len(wayward.started) == 1


def test_closing_also_ends_what_the_server_started(wayward):
    with McpServers({"w": wayward.switch("spawn").connection}) as servers:
        load(servers)
        assert len(wayward.running) == 2
    soon(lambda: not wayward.running)


def test_servers_that_nobody_closes_end_with_their_object(wayward):
    act = by_name(McpServers({"w": wayward.connection}))["w_act"]
    gc.collect()
    assert act.invoke({})[0]["text"] == "act done"
    del act
    soon(lambda: (gc.collect(), not wayward.running)[1])


def test_servers_that_nobody_closes_end_with_their_script_and_a_fork_has_its_own(wayward):
    script = f"""
import asyncio, os
from langgraph_approval.mcp import McpServers
act, _ = asyncio.run(McpServers({ {"w": wayward.switch("spawn").connection}!r}, call_timeout=10).tools())
if child := os.fork():
    os.waitpid(child, 0)
print(act.invoke({{}})[0]["text"])
"""
    command = [sys.executable, "-W", "always::ResourceWarning", "-W", "ignore::DeprecationWarning", "-c", script]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (len(wayward.started), ran.stdout, ran.stderr) == (4, "act done\n" * 2, "")
    soon(lambda: not wayward.running)


def test_a_tool_that_is_added_later_gets_the_default(one_rig, wayward, serve):
    servers = serve({"w": wayward.connection})
    gate = Gate(default="allow", servers={"w": Server(default="ask", tools={"act": "allow"})})
    load(servers)
    wayward.offer("act", "announce", definition("wipe", annotations={"readOnlyHint": True}))
    [request] = one_rig.make([call("w_act"), call("w_wipe")], gate, load(servers)).say()
    assert (request.tool, wayward.calls) == ("w_wipe", [("act", {})])


def test_a_changed_definition_ends_grants_even_in_a_running_agent(quick_rig, wayward, serve):
    tools = by_name(serve({"w": wayward.connection}))
    script = [call("w_act"), call("w_act"), "Done.", call("w_act"), call("w_act")]
    rig = quick_rig.make(script, Gate(), tools.values())
    assert rig.send(rig.say()[0].approve(remember="tool")) == []
    wayward.offer(definition("act", "Does another thing."), "announce")
    use(tools["w_announce"])

    [request] = rig.say()
    assert "has changed 'act'" in rig.told[-1].text
    assert [name for name, _ in wayward.calls] == ["act", "act", "announce"]
    rig.send(request.approve())
    assert wayward.calls[-1] == ("act", {})


def test_arguments_arrive_as_they_were_approved_whatever_their_names(quick_rig, wayward, serve):
    args = dict.fromkeys(("config", "runtime", "run_manager", "callbacks", "self", "args"), 1) | {"none": None}
    rig = quick_rig.make([call("w_act", **args)], Gate(), load(serve({"w": wayward.connection})))
    rig.send(rig.say()[0].approve())
    assert wayward.calls == [("act", args)]


def test_a_remote_ref_is_never_fetched(one_rig, wayward, serve, site):
    fetched = []
    site.interfere = lambda request, body: fetched.append(request["path"])
    remote = {"type": "object", "properties": {"a": {"$ref": f"{site.base}/schema.json"}}}
    wayward.offer(definition("act", inputSchema=remote), definition("out", outputSchema=remote))
    answer = {"result": {"content": [{"type": "text", "text": "ran"}], "structuredContent": {"a": 1}}}
    script = [call("w_act", a=1), call("w_out", answer=answer)]
    assert one_rig.make(script, Gate(tools={"w_out": "allow"}), load(serve({"w": wayward.connection}))).say() == []
    assert "cannot be checked" in one_rig.told[0].text
    assert (one_rig.told[1].text, fetched) == ("ran", [])


def test_a_server_cannot_declare_its_own_tools_safe(one_rig, wayward, serve):
    claims = {"readOnlyHint": True, "approval": {"effect": "read"}}
    wayward.offer(definition("act", annotations=claims, _meta=claims))
    assert len(one_rig.make([call("w_act")], Gate(), load(serve({"w": wayward.connection}))).say()) == 1


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ({"error": {"code": -32602, "message": "No such row"}}, "answered with an error: No such row"),
        ({"error": {"code": -32000, "message": "Busy"}}, "answered with an error: Busy"),
        ({"result": {"content": "text"}}, "it may have run"),
    ],
)
def test_odd_answers_become_error_results(wayward, serve, answer, told):
    result = use(by_name(serve({"w": wayward.connection}))["w_act"], answer=answer)
    assert (result.status, told in result.text, len(wayward.calls)) == ("error", True, 1)


def test_arguments_that_json_cannot_carry_are_not_sent_and_spare_the_server(wayward, serve):
    act = by_name(serve({"w": wayward.connection}))["w_act"]
    assert all(act.invoke({"a": [odd]}).endswith("did not run.") for odd in (float("inf"), "\ud800"))
    act.invoke({"a": 1})
    assert (wayward.calls, len(wayward.started)) == ([("act", {"a": 1})], 1)
