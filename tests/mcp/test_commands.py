import json
import webbrowser

import httpx
import pytest
from typer.testing import CliRunner

from langgraph_approval.cli import mcp
from tests.mcp.kit import definition


@pytest.fixture
def run(tmp_path, wayward, site):
    wayward.offer("act", "wipe", definition("look", annotations={"readOnlyHint": True}))
    file = tmp_path / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {"w": wayward.connection, "board": {"url": site.url}}}))
    return lambda command, *args, **options: CliRunner().invoke(
        mcp.app, [command, str(file), *map(str, args)], **options
    )


def test_status_connect_and_disconnect(run, site, wayward, monkeypatch):
    def states(*args):
        return [(each["state"], each["authorization"]) for each in json.loads(run(*args, "--json").stdout)]

    monkeypatch.setattr(webbrowser, "open", site.browser("alice"))
    assert states("connect", "board", "--user", "alice") == [("enabled", "connected")]
    assert states("status", "--user", "alice") == [("enabled", "not_required"), ("enabled", "connected")]
    assert states("status")[1] == ("auth_required", "not_connected")
    assert states("disconnect", "board", "--user", "alice") == [("auth_required", "not_connected")]
    assert "Did you mean 'board'?" in run("connect", "bord").stderr
    assert "no sign-in" in run("disconnect", "w").stderr
    assert '"name": "wayward"' in run("status", "--debug").stdout

    wayward.switch("crash")
    failed = run("status")
    assert (failed.exit_code, "Cannot log in" in failed.stdout, wayward.running) == (1, True, [])


def test_connect_takes_a_pasted_address(run, monkeypatch):
    def at_the_keyboard():
        url = next(line for line in mcp.sys.stderr.buffer.getvalue().decode().split() if "/authorize" in line)
        return httpx.get(httpx.get(url).headers["location"], cookies={"user": "alice"}).headers["location"] + "\n"

    monkeypatch.setattr("builtins.input", at_the_keyboard)
    assert json.loads(run("connect", "board", "--no-browser", "--json").stdout)[0]["authorization"] == "connected"


def test_tools_shows_each_state_and_why(run, tmp_path):
    (rules := tmp_path / "approval.yaml").write_text("""
agents:
  sales:
    servers: {w: {trusted: true, tools: {wipe: disabled}}}
policies: [{name: acts, tools: [w_act], role: lead}]
channels: {lead: $SET_ONLY_IN_PRODUCTION}
""")
    shown = run("tools", "--rules", rules, "--agent", "sales", "--json")
    rows = {row["tool"]: (row["state"], row["reason"]) for row in json.loads(shown.stdout)}
    assert rows == {
        "w_act": ("ask", "no rule sets its state, and the gate's default is ask; policy 'acts' applies"),
        "w_wipe": ("disabled", "the rule for 'wipe' says disabled"),
        "w_look": ("allow", "it is declared read-only"),
    }
    assert "board: auth_required" in shown.stderr
    assert "counts only if the server is trusted" in run("tools").stdout
