"""Connection files, names, status and masking."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings, strategies as st
from langchain_core.tools import StructuredTool

from langgraph_approval import Gate, Server, SetupError
from langgraph_approval.mcp import McpServers, bind_server
from tests.mcp.kit import Wayward, by_name, load, use

NAMES = st.text("aZ09_-./ é读", min_size=1, max_size=70)


def named(name):
    return StructuredTool(name=name, description="", args_schema={"type": "object", "properties": {}}, func=str)


@pytest.mark.parametrize(
    ("encoding", "key"), [("utf-8", "mcpServers"), ("utf-8-sig", "servers"), ("utf-16", "mcpServers")]
)
def test_a_file_as_other_programs_save_it(tmp_path, wayward, serve, monkeypatch, encoding, key):
    monkeypatch.setenv("WAYWARD", str(wayward.folder))
    args = [*wayward.connection["args"][:-1], "${WAYWARD}", 8080]
    entries = {
        "w": {**wayward.connection, "args": args, "env": {"A": "${UNSET_A:-a}", "B": 1}, "autoApprove": ["act"]},
        "off": {**wayward.connection, "disabled": True},
        "old": {"type": "sse", "url": "${UNSET_URL}"},
        "unset": {**wayward.connection, "env": {"KEY": "${env:UNSET_KEY}"}},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({key: entries}, indent=2), encoding, newline="\r\n")
    servers = serve(str(tmp_path / "mcp.json"))
    assert list(by_name(servers)) == ["w_act", "w_announce"]
    status = servers.status()
    assert [each.state for each in status.values()] == ["enabled", "disabled", "error", "error"]
    assert "'sse' is not supported" in status["old"].error and "UNSET_KEY is not set" in status["unset"].error
    assert len(wayward.started) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {\n"a": {"command": "x"},\n}}', "line [23].*trailing comma"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' twice"),
        ('{"mcpServers": {"a": {"command": "x", "disable": true}}}', "Did you mean 'disabled'"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": "false"}}}', "true or false"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y b"}}}', "must be a list"),
        ('{"mcpServers": {"a": {"type": "http", "command": "x"}}}', "needs 'url'"),
        ('{"mcpservers": {"a": {"command": "x"}}}', 'under "mcpServers"'),
        ("[]", "must be an object"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        McpServers(tmp_path / "mcp.json")


@settings(max_examples=40)
@given(NAMES, NAMES)
def test_any_name_fits_the_providers_limits_and_keeps_its_rule(server, name):
    [tool] = bind_server([named(name)], server, prefixed=False)
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", tool.name)
    gate = Gate(servers={server: Server(tools={name: "disabled"})})
    assert gate.explain(tool).action == "refuse"


def test_long_and_foreign_names_stay_apart_and_reach_their_tools(wayward, serve):
    names = ["x" * 70 + "1", "x" * 70 + "2", "读", "写", "admin.users/list"]
    wayward.offer(*names)
    tools = load(serve({"my server": wayward.connection}))
    assert [use(tool).text for tool in tools] == [f"{name} done" for name in names]
    assert tools[-1].name == "my_server_admin_users_list"


def test_a_clash_names_both_owners(tmp_path, serve):
    first, second = Wayward(tmp_path / "1", "hub_star"), Wayward(tmp_path / "2", "star")
    with pytest.raises(SetupError, match="'hub_star' of server 'git' and 'star' of server 'git_hub'"):
        load(serve({"git": first.connection, "git_hub": second.connection}))
    with pytest.raises(SetupError, match="server 'git' and your own code"):
        Gate().check([*bind_server([named("log")], "git"), named("git_log")])


def test_wrapped_tools_cannot_be_bound_since_their_gate_would_not_notice():
    with pytest.raises(TypeError, match="before gate"):
        bind_server(Gate().wrap([named("log")]), "git")


def test_a_server_that_the_gate_disables_is_not_started_until_it_is_enabled(wayward, serve):
    gate = Gate(servers={"w": Server(enabled=False)})
    servers = serve({"w": wayward.connection}, gate=gate)
    assert (load(servers), servers.status()["w"].state, wayward.started) == ([], "disabled", [])
    gate.rules = Gate().rules
    assert len(load(servers)) == 2


@pytest.mark.parametrize("crashes", [False, True])
def test_status_shows_what_the_server_said_without_secrets(wayward, serve, crashes):
    secrets = [
        "--token",
        "sesame-1",
        "--api-key=sesame-2",
        "postgresql://app:sesame-3@db/x",
        "Authorization: Bearer sesame-4",
    ]
    connection = {**wayward.connection, "env": {"API_KEY": "sesame-5"}}
    more = ["Authorization: Token sesame-6", "Cookie: id=sesame-7", "GITHUB_PAT=sesame-8", "--pass=open sesame"]
    more += ["Server=db;Pwd=sesame-9", "mysql://app:a/sesame@db/x"]
    connection["args"] = [*connection["args"], *secrets[:2], *more, *secrets[2:]]
    if crashes:
        wayward.switch("crash")
    status = asyncio.run(serve({"w": connection}).load())["w"]
    assert "sesame" not in json.dumps([status.error, status.debug])
    assert status.debug["connection"]["args"][-2] == "postgresql://app:[secret]@db/x"
    if crashes:
        assert "Cannot log in with [secret] and --token [secret]" in status.error
    else:
        assert status.debug["reported"]["serverInfo"] == {"name": "wayward", "version": "1"}
        assert status.debug["reported"]["instructions"] == "Your key is [secret]."


def test_a_tools_error_loses_credentials_and_keeps_what_the_model_needs(wayward, serve):
    act = by_name(serve({"w": {**wayward.connection, "env": {"API_KEY": "sesame-1", "ROOT": "/srv/work"}}}))["w_act"]
    failure = {"isError": True, "content": [{"type": "text", "text": "No /srv/work/a for ?key=sesame-1"}]}
    assert use(act, answer={"result": failure}).text == "No /srv/work/a for ?key=[secret]"


def test_a_bad_url_or_folder_costs_only_its_own_server(wayward, serve, monkeypatch):
    monkeypatch.setenv("HOME", str(wayward.folder))
    connections = {"home": {**wayward.connection, "cwd": "~"}, "gone": {**wayward.connection, "cwd": "~/gone"}}
    connections |= {"host": {"url": "http://[::1/mcp"}, "port": {"url": "http://127.0.0.1:80x/mcp"}}
    home, gone, *urls = asyncio.run(serve(connections).load()).values()
    assert (home.state, "Check its cwd" in gone.error) == ("enabled", True)
    assert all("must have the form" in each.error for each in urls)
