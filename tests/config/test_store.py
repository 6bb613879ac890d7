"""The write-back API."""

import json
import multiprocessing
import os
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from langgraph_approval import Ledger, LedgerRules, Policy, RuleFile, load_gate
from langgraph_approval.config.store import Conflict, RuleError

EXAMPLE = (Path(__file__).parents[2] / "examples/approval.yaml").read_text()


@pytest.fixture
def store(write):
    return RuleFile(write(EXAMPLE))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_only_the_changed_characters_change(write, encoding, newline):
    before = "# Café 😀\ntools:\n    # Old.\n    a: ask\n    # Cheap.\n    b:   'ask'   # Why.\n\n# End.\n"
    after = "# Café 😀\ntools:\n    # Old.\n    # Cheap.\n    b:   allow   # Why.\n    c: ask\n\n# End.\n"
    path = write(before.replace("\n", newline).encode(encoding))
    path.chmod(0o640)
    for tool, state in (("b", "Always Allow"), ("a", None), ("c", "ask")):
        RuleFile(path).set_tool(tool, state)
    assert path.read_bytes() == after.replace("\n", newline).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o640


def test_conditions_outlast_being_disabled(store, ledger):
    gate = load_gate(store, "support", ledger=ledger)
    store.set_tool("refund", "disabled")
    assert gate.explain("refund", {"amount": 5}).action == "refuse"
    assert store.set_tool("refund", "ask").text == EXAMPLE
    assert gate.explain("refund", {"amount": 5}).action == "run"


def test_disabling_a_shared_tool_does_not_loosen_an_agent_that_has_its_own_state(write):
    gate = load_gate(write("tools: {pay: {ask_if: args.n > 100}}\nagents: {a: {tools: {pay: allow}}, b: {}}"), "a")
    document = RuleFile(gate.source.store.path).set_tool("pay", "disabled").document
    assert [gate.explain("pay", {"n": n}).action for n in (5, 500)] == ["run", "ask"]
    assert document.rules_for("b").tools["pay"].state == "disabled"


def test_mixed_line_ends_and_a_byte_order_mark_in_the_text_cost_no_comment(ledger):
    store = LedgerRules(ledger)
    store.write("\ufefftools:\r\n  a: ask\n  # Keep.\r\n  b: ask  # Why.\n  c: ask\n")
    store.set_tool("a", None)
    assert store.set_tool("b", None).text == "tools:\r\n  # Keep.\r\n  c: ask\n"


def test_a_tool_or_server_may_have_the_name_of_an_option(store):
    store.set_server_default("default", "allow")
    document = store.set_tool("state", "disabled", server="default").document
    assert (document.servers["default"].default, document.servers["default"].tools["state"].state) == (
        "allow",
        "disabled",
    )


def test_a_policy_detached_from_its_last_agent_applies_to_none(store):
    store.attach_policy("outgoing mail", "builder")
    for agent in ("support", "builder"):
        document = store.attach_policy("outgoing mail", agent, attached=False).document
    assert document.policy("outgoing mail").agents == ()
    assert all(len(document.rules_for(agent).policies) == 1 for agent in document.agents)


def test_saving_a_policy_as_it_was_read_changes_nothing(store):
    for policy in store.read().document.policies:
        assert store.put_policy(policy).text == EXAMPLE


def test_a_renamed_policy_keeps_its_agents(store):
    renamed = store.read().document.policy("outgoing mail").model_copy(update={"name": "mail"})
    document = store.put_policy(renamed, replaces="outgoing mail").document
    assert [policy.name for policy in document.rules_for("support").policies] == ["large refunds", "mail"]


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (lambda store: store.set_tool("a", "alow"), "Did you mean 'allow'"),
        (lambda store: store.set_tool("a", "ask", agent="suport"), "Did you mean 'support'"),
        (lambda store: store.set_tool("a\nb", "ask"), "invisible"),
        (lambda store: store.attach_policy("large refunds", "support", False), "is global"),
        (lambda store: store.delete_policy("large refund"), "Did you mean 'large refunds'"),
        (lambda store: store.put_policy({"name": "p", "tools": "a", "when": "x >"}), "Bad condition"),
        (lambda store: store.put_policy(Policy(name="p", tools=["a"], when=lambda call: True)), "CEL string"),
        (lambda store: store.write("tools: {a: alow}"), "Did you mean 'allow'"),
    ],
)
def test_a_bad_change_writes_nothing(store, change, remedy):
    with pytest.raises(ValueError, match=remedy):
        change(store)
    assert store.read().text == EXAMPLE


def test_a_change_never_spreads_through_an_anchor(write):
    store = RuleFile(write("tools:\n  a: &r {state: ask, remember: false}\n  b: *r\n"))
    with pytest.raises(RuleError, match="anchor"):
        store.set_tool("a", "allow")
    tools = store.set_tool("b", "allow").document.tools
    assert (tools["a"].state, tools["b"].state, tools["b"].remember) == ("ask", "allow", False)


def test_a_link_stays_a_link(write, tmp_path):
    (link := tmp_path / "link.yaml").symlink_to(real := write("default: ask\n"))
    RuleFile(link).set_tool("a", "allow")
    assert link.is_symlink() and "a: allow" in real.read_text()


DATA = yaml.safe_load(EXAMPLE)
LAYOUTS = {
    "by hand": EXAMPLE,
    "Windows": EXAMPLE.replace("\n", "\r\n"),
    "block": yaml.safe_dump(DATA, sort_keys=False).rstrip(),
    "flow": yaml.safe_dump(DATA, default_flow_style=True),
    "texts": EXAMPLE.replace("when: ", "when: >-\n      ").replace("deny_if: ", "deny_if: |\n      "),
    "bare": "tools:\npolicies: # None yet.\nagents:\n  research:\n  support: {}\n  builder: null\n",
    "JSON": json.dumps(DATA, indent=2),
    "one line of JSON": json.dumps(DATA),
}
NAMES = ["refund", "search", "shell", "*", "no", "null", "a:#b", 'it\'s"é"', "{x}"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_run_of_changes_does_what_it_says_and_nothing_else(write, layout):
    store, rng = RuleFile(write(LAYOUTS[layout])), random.Random(layout)

    def facts(document):
        found = {("policy", p.name): p.model_dump() | {"agents": p.agents and {*p.agents}} for p in document.policies}
        for agent, own in {None: document, **document.agents}.items():
            found |= {(agent, name): server.default for name, server in own.servers.items()}
            for server, holder in {None: own, **own.servers}.items():
                for tool, rule in holder.tools.items():
                    found |= {(agent, server, tool): rule.state, (agent, server, tool, "deny"): rule.deny_if}
        return {key: value for key, value in found.items() if value}

    expected = facts(store.read().document)
    for _ in range(50):
        agent, state = rng.choice([None, "research", "support"]), rng.choice([None, None, "allow", "ask", "disabled"])
        tool, server = rng.choice(NAMES), rng.choice([None, "files", "git"])
        name, kind = rng.choice(["large refunds", "outgoing mail", "a: #b"]), rng.randrange(6)
        old = expected.get(("policy", name))
        if kind == 0 and server:
            expected[agent, server], saved = state, store.set_server_default(server, state, agent=agent)
        elif kind == 1:
            policy = Policy(
                name=name,
                tools=sorted(rng.sample(NAMES, 2)),
                agents=rng.choice([None, [], ["builder"]]),
                when=rng.choice([None, 'args.a == "it\'s"\n|| false']),
                timeout=timedelta(seconds=rng.choice([1.5, 90, 7200])),
            )
            saved = store.put_policy(policy)
            written = saved.document.policy(name)
            assert sorted(written.tools) == list(policy.tools)
            agents = policy.agents and {*policy.agents}
            expected["policy", name] = policy.model_dump() | {"agents": agents, "tools": written.tools}
        elif kind == 2 and old:
            expected["policy", name], saved = None, store.delete_policy(name)
        elif kind == 3 and old and old["agents"] is not None and agent:
            old["agents"] = {*old["agents"]} ^ {agent} or ()
            saved = store.attach_policy(name, agent, agent in old["agents"])
        else:
            expected[agent, server, tool], saved = state, store.set_tool(tool, state, agent=agent, server=server)
        assert facts(saved.document) == {key: value for key, value in expected.items() if value}
    if "JSON" in layout:
        assert json.loads(saved.text)["default"] == "ask"
    comments = [line.strip() for line in LAYOUTS[layout].splitlines() if line.strip().startswith("#")]
    assert all(comment in saved.text for comment in comments)


def test_a_stale_revision_is_a_conflict(store):
    seen = store.read().revision
    store.path.write_text(EXAMPLE + "# Edited by hand.\n")
    with pytest.raises(Conflict):
        store.set_tool("a", "allow", revision=seen)
    assert store.set_tool("a", "allow", revision=store.read().revision).text.endswith("# Edited by hand.\n")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_writers_in_two_processes_lose_nothing(write):
    store = RuleFile(write("default: ask\n"))

    def add(prefix):
        for n in range(30):
            store.set_tool(f"{prefix}{n}", "ask")

    other = multiprocessing.get_context("fork").Process(target=add, args=["theirs"])
    other.start()
    add("ours")
    other.join()
    assert len(store.read().document.tools) == 60


def test_the_ledger_keeps_every_revision_with_its_author(ledger_url):
    with Ledger(ledger_url) as ledger:
        store = LedgerRules(ledger)
        with pytest.raises(FileNotFoundError, match="rules push"):
            load_gate(store)
        first = store.write("default: ask  # Kept.\n", by="ann")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: store.set_tool(f"t{n}", "allow", by=f"user{n}"), range(8)))
        with pytest.raises(Conflict):
            store.set_tool("late", "allow", revision=first.revision)
        assert len(store.read().document.tools) == 8 and "# Kept." in store.read().text
        assert sorted(revision.by for revision in store.history()) == ["ann", *(f"user{n}" for n in range(8))]
        assert LedgerRules(ledger, "other").history() == []
