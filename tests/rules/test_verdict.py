"""The order in which rules apply, seen through `explain`."""

import pytest
from langchain_core.tools import StructuredTool

from langgraph_approval import Gate, Ledger, Policy, Rule, Server, SetupError, declare


def tool(name="t", hint=None, **declared):
    made = StructuredTool(name=name, description="", args_schema={"type": "object"}, func=dict, metadata=hint)
    return declare(made, **declared)


def yes(_):
    return True


def no(_):
    return False


def broken(call):
    return call.args["missing"]


READ, ON_SERVER = tool(effect="read"), tool("s_t", server="s", name_on_server="t")
HINTED = tool("s_t", {"readOnlyHint": True}, server="s", name_on_server="t")


@pytest.mark.parametrize(
    ("gate", "called", "situation", "action", "hint"),
    [
        ({}, "t", {}, "ask", "default is ask"),
        ({"default": "allow"}, "t", {}, "run", "default is allow"),
        ({"default": "disabled"}, "t", {"mode": "full_access"}, "refuse", "disabled"),
        ({"default": "disabled"}, READ, {}, "run", "read-only"),
        ({}, "read_file", {}, "ask", "default"),
        ({}, tool(hint={"approval": {"effect": "read"}, "effect": "read"}), {}, "ask", "default"),
        ({"tools": {"t": "ask"}}, READ, {}, "ask", "'t' says ask"),
        ({"tools": {"t": Rule(effect="write")}}, READ, {}, "ask", "default"),
        ({"tools": {"*": Rule(effect="read")}}, "t", {"plan": True}, "run", "read-only"),
        ({"tools": {"t": "allow"}}, "t", {"plan": True}, "refuse", "Plan mode"),
        ({"tools": {"t": "allow", "*": "disabled"}}, "t", {}, "run", "'t'"),
        ({"tools": {"t*": "allow", "*": "ask", "?": "allow"}}, "t", {}, "ask", "'*'"),
        ({"tools": {"t": Rule(allow_if=no), "*": "allow"}}, "t", {}, "run", "'*'"),
        ({"tools": {"t": "allow", "*": Rule(deny_if=yes)}}, "t", {"mode": "full_access"}, "refuse", "deny_if"),
        ({"tools": {"t": Rule("allow", ask_if=yes, allow_if=yes)}}, "t", {}, "ask", "ask_if"),
        ({"tools": {"t": Rule("ask", ask_if=no, allow_if=yes)}}, "t", {}, "run", "allow_if"),
        ({"tools": {"t*": Rule(allow_if=yes), "*": Rule(ask_if=yes)}}, "t", {}, "ask", "ask_if"),
        ({"tools": {"t": Rule("ask", allow_if=broken)}}, "t", {}, "ask", "could not be evaluated (KeyError"),
        ({"tools": {"t": Rule("ask", allow_if=lambda _: (x for x in ()))}}, "t", {}, "ask", "not true or false"),
        ({"tools": {"t": Rule("allow", ask_if=broken)}}, "t", {}, "ask", "could not be evaluated"),
        ({"tools": {"t": Rule("allow", deny_if=broken)}}, "t", {}, "refuse", "could not be evaluated"),
        ({}, "t", {"mode": "full_access", "unattended": True}, "run", "full access"),
        ({}, "t", {"unattended": True}, "refuse", "unattended"),
        ({"servers": {"s": Server(default="allow")}}, ON_SERVER, {}, "run", "server 's'"),
        ({"servers": {"s": Server(default="disabled", tools={"t": "allow"})}}, ON_SERVER, {}, "run", "'t'"),
        ({"servers": {"s": Server(enabled=False, tools={"t": "allow"})}}, ON_SERVER, {}, "refuse", "server 's'"),
        ({"servers": {"s": Server(default="allow", tools={"s_t*": "disabled"})}}, ON_SERVER, {}, "refuse", "'s_t*'"),
        ({"servers": {"s": Server(tools={"s*": "allow"})}}, ON_SERVER, {}, "ask", "default"),
        ({"servers": {"s": Server(tools={"t": "disabled"})}}, "s_t", {}, "refuse", "'t'"),
        ({"servers": {"s": Server()}}, HINTED, {}, "ask", "default"),
        ({"servers": {"s": Server(trusted=True)}}, HINTED, {"plan": True}, "run", "read-only"),
        ({"servers": {"s": Server(trusted=True, default="ask")}}, HINTED, {}, "ask", "server 's'"),
    ],
)
def test_the_first_line_that_applies_wins(gate, called, situation, action, hint):
    verdict = Gate(**gate).explain(called, {}, **situation)
    assert verdict.action == action and hint in verdict.reason


def test_a_policy_comes_after_deny_if_and_before_everything_that_allows():
    with Ledger("sqlite://") as ledger:
        policies = [Policy(name="p", tools="*", when=broken)]
        gate = Gate(tools={"t": "allow", "u": Rule(deny_if=yes)}, mode="full_access", policies=policies, ledger=ledger)
        assert gate.explain("t", unattended=True).policies == tuple(policies)
        assert gate.explain("u").action == "refuse"


def test_all_three_modes_are_listed_with_the_reason_for_a_withheld_one():
    gate = Gate(modes={"full_access": "Not on production."})
    assert [(mode.name, mode.available, mode.reason) for mode in gate.modes()] == [
        ("always_ask", True, None),
        ("allow_same_arguments", True, None),
        ("full_access", False, "Not on production."),
    ]


async def later(_):
    return False


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda: Gate(tools={"t": "alow"}), "Did you mean 'allow'"),
        (lambda: Gate(tools={"t": True}), "Use one of: allow, ask, disabled"),
        (lambda: Gate(mode="full_access", modes={"full_access": "No."}), "withheld"),
        (lambda: Rule("ask", alow_if=yes), "Did you mean 'allow_if'"),
        (lambda: Rule("ask", allow_if=later), "cannot be async"),
        (lambda: Rule("disabled", allow_if=yes), "Use deny_if"),
        (lambda: Rule(decisions=["aprove"]), "Did you mean 'approve'"),
        (lambda: Gate(policies=[Policy(name="p", tools="t")]), 'ledger=Ledger\\("sqlite'),
        (lambda: Gate(policies=[Policy(name="p", tools="t")] * 2), "Two policies"),
        (lambda: Gate(policies=[Policy(name="p", tools="t", agents=["sales"])]), "Pass agent="),
        (lambda: Policy(tools="t"), "name"),
        (lambda: Policy(name="p", tools="t", timeout="99999999999d"), "too long"),
        (lambda: Policy(name="p", tools="t", timeout=60), "Give its unit"),
        (lambda: Policy(name="p", tools="t", confirmation="{tool}"), "Did you mean 'tool_name'"),
        (lambda: Policy(name="p", tools="t", confirmation="{tool_name.__class__}"), "Unknown placeholder"),
        (lambda: Policy(name="p", tools="t", confirmation="{tool_name"), "Unmatched"),
        (lambda: Policy(name="p", tools="t", waiting_message="{changes_details_full}"), "Unknown placeholder"),
        (lambda: Policy(name="p", tools="t", waiting_message="x" * 501), "500"),
    ],
)
def test_a_mistake_fails_when_it_is_made_and_names_the_fix(make, hint):
    with pytest.raises(ValueError, match=hint):
        make()


@pytest.mark.parametrize("typo", ["send_emial", "sendEmail", "send-email", "send_emails", "snd_email", "send_emaol"])
def test_a_name_one_slip_from_a_tool_is_an_error(typo):
    with pytest.raises(SetupError, match="Did you mean 'send_email'"):
        Gate(tools={typo: "disabled"}).check([tool("send_email")])


def test_rules_for_tools_that_are_simply_elsewhere_are_no_error():
    rules = {"get_flag": "ask", "step_1": "ask", "drop_table": "disabled"}
    tools = [tool("set_flag"), tool("step_2")]
    assert Gate(tools=rules).visible(tools) == tools
    with pytest.warns(UserWarning, match="names no tool here"):
        Gate(tools=rules, default="allow").check(tools)


def test_templates_take_spaced_names_and_keep_values_as_text():
    policy = Policy(
        name="p",
        tools="t",
        role="ops",
        timeout="90s",
        confirmation="{{{Tool Name}}} {changes details short}\n{changes_details_full}",
        waiting_message="{policy name}/{approver_role}/{timeout minutes}",
    )
    assert policy.confirmation_for("t", {"a": "{tool_name}\n"}) == '{t} a="{tool_name}\\n"\na: "{tool_name}\\n"'
    assert policy.waiting_message_for("t") == "p/ops/1.5"
