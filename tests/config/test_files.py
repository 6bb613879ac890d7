"""Files as people write them, and what each agent gets from one."""

import json
from datetime import timedelta
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from langgraph_approval import RuleFile, load_gate
from langgraph_approval.config.schema import json_schema
from langgraph_approval.config.store import RuleError
from langgraph_approval.rules.call import ToolInfo

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/approval.yaml").read_text()
AS_DATA = yaml.safe_load(EXAMPLE)
VARIANTS = {
    "byte-order mark": EXAMPLE.encode("utf-8-sig"),
    "UTF-16": EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + EXAMPLE).encode("utf-16-be"),
    "Windows line ends": EXAMPLE.replace("\n", "\r\n"),
    "letter case": EXAMPLE.replace(": ask", ": ASK").replace(": disabled", ": Disabled"),
    "product words": EXAMPLE.replace(": ask", ": Needs Approval").replace(": allow", ": Always Allow"),
    "durations": EXAMPLE.replace("2h", "120 minutes").replace("90s", "1m30s"),
    "document markers": f"---\n{EXAMPLE}...\n",
    "trailing marker": f"{EXAMPLE}---\n",
    "empty sections": f"{EXAMPLE}channels:\nmodes:\n",
    "no last line break": EXAMPLE.rstrip(),
    "JSON": json.dumps({"$schema": "rules.json", "version": 1, **AS_DATA}, separators=(",", ":")),
    "JSON with tabs": json.dumps(AS_DATA, indent="\t"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_rules(write, variant):
    clean, other = RuleFile(ROOT / "examples/approval.yaml").read(), RuleFile(write(VARIANTS[variant])).read()
    for agent in ("research", "support", "builder"):
        assert other.document.rules_for(agent).model_dump() == clean.document.rules_for(agent).model_dump()
    assert other.document.policy("outgoing mail").inline_timeout == timedelta(seconds=90)


POLICY = "policies:\n  - name: p\n    tools: [a]\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("tools:\n  a: ask\n  b: ask\n  a: allow\n", 4, "Duplicate key 'a': it is on line 2"),
        ('{"tools": {},\n"tools": {}}', 2, "Duplicate key"),
        ("default: ask\ntool:\n  a: ask\n", 2, "Did you mean 'tools'"),
        ("tools:\n  a:\n    state: ask\n    denyif: 'true'\n", 4, "Did you mean 'deny_if'"),
        ("tools:\n  a: ask\n  b: alow\n", 3, "Did you mean 'allow'"),
        ("tools:\n  a: no\n", 2, "Unknown state 'no'"),
        ("tools:\n  a:\n", 2, "Unknown state"),
        ("tools:\n  a:\n    state: ask\n    deny_if: arg.x > 1\n", 4, "Did you mean 'args'"),
        ("tools:\n  a:\n    state: disabled\n    allow_if: arg.x > 1\n", 4, "Did you mean 'args'"),
        ("tools:\n  a:\n    deny_if:\n", 3, "no value"),
        ("tools:\n  a:\n    deny_if: !within(args.p)\n", 3, "quotes"),
        ("tools:\n  a:\n    deny_if: ! args.safe\n", 3, "quotes"),
        ('tools:\n  a: {deny_if: within(args.p, "/")}\n', 2, "quotes"),
        ("tools:\n  *_delete: disabled\n", 2, "quotes"),
        ("tools:\n\ta: ask\n", 2, "not tabs"),
        ("tools:\n\xa0\xa0a: ask\n", 2, "invisible"),
        ("tools:\n  “a”: disabled\n", 2, "curly"),
        ("tools:\n  a:ask\n", 1, "space after each colon"),
        ("tools:\n  a, b: disabled\n", 2, "one name"),
        ("servers:\n  s:\n    tools:\n      a: allow\n      default: disabled\n", 5, "a tool named 'default'"),
        ("servers:\n  s: {trusted: true}\n  default: disabled\n", 3, "a server named 'default'"),
        ("tools:\n  a:\n    deny_if: args.x\n  state: disabled\n", 4, "a tool named 'state'"),
        ("tools:\n  a:\n    state: disabled\n    ask_if: arg.x\n", 4, "Did you mean 'args'"),
        ("tools:\n  a:\n    state: disabled\n    remember: maybe\n", 4, "boolean"),
        ("tools:\n  a: ask\x1b\n", 2, "control character"),
        ("default: ask\n# café\n".encode("cp1252"), 2, "Save the file as UTF-8"),
        ("default: ask\n---\ndefault: allow\n", 3, "second YAML document"),
        ("policies:\n  - name: p\n    tools: [pay\xa0]\n", 3, "invisible"),
        ("policies:\n  - name: p\n    tools:\n      pay\n      refund\n", 3, "one name"),
        ("default:\xa0ask  # Why.\n\ntools: {}\n", 3, "Line 1 has a no-break space"),
        ("```yaml\ndefault: ask\n```\n", 1, "Markdown"),
        ("version: 2\n", 1, "Upgrade"),
        (POLICY + "    timeout: 5\n", 4, "Give its unit"),
        (POLICY + "  - name: p\n    tools: b\n", 4, "Two policies"),
        ("policies:\n  - name: p\n    tools: pay, refund\n", 3, "one name"),
        (POLICY + "    agents: [slaes]\nagents:\n  sales:\n", 4, "Did you mean 'sales'"),
        (POLICY + "agents:\n  sales:\n    policies: [p]\n", 6, "is global"),
        (POLICY + "agents:\n  sales:\n    policies: [q]\n", 6, "Unknown policy 'q'"),
        ("agents:\n  sales:\n    policies:\n      - {name: p, tools: a}\n", 4, "top-level `policies`"),
        ("modes: {full_access: No.}\nagents:\n  a: {mode: full_access}\n", 3, "withheld"),
        ("channels:\n  finance: SLACK_URL\n", 2, "${FINANCE_SLACK_URL}"),
        (BOMB, 6, "aliases"),
        ("a: &a [*a]", 1, "no anchor"),
        ("[" * 100_000, 1, "nest"),
        ("# Nothing yet.\n", None, "empty"),
        ("#" * 2_000_001, None, "larger than"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_refused_with_file_line_and_remedy(write, text, line, cause):
    with pytest.raises(RuleError) as refusal:
        load_gate(path := write(text))
    first = str(refusal.value).splitlines()[0]
    assert first.startswith(f"{path}:{line}: " if line else f"{path}: ") and cause in first


def test_all_mistakes_are_reported_at_once(write):
    with pytest.raises(RuleError) as refusal:
        load_gate(write("defualt: ask\ntools:\n  a: alow\n  b: {sate: ask}\n"))
    assert [problem.line for problem in refusal.value.problems] == [1, 3, 4]


def test_json_may_escape_an_emoji_as_a_pair(write):
    store = RuleFile(write(json.dumps({"tools": {"a": {"description": "Pay? 💶", "state": "ask"}}})))
    rule = store.set_tool("a", "allow").document.tools["a"]
    assert (rule.description, rule.state) == ("Pay? 💶", "allow")


def test_names_stay_text_and_anchors_work(write):
    text = "tools:\n  on: &r {state: allow, deny_if: args.x}\n  007:\n    <<: *r\n    state: ask\n"
    gate = load_gate(write(text))
    actions = [gate.explain(tool, {"x": x}).action for tool in ("on", "007") for x in (False, True)]
    assert actions == ["run", "refuse", "ask", "refuse"]


def test_one_server_is_bound_three_ways(write, ledger):
    tools = [ToolInfo(f"files_{name}", "files", name) for name in ("read_file", "write_file")]
    gates = {agent: load_gate(write(EXAMPLE), agent, ledger=ledger) for agent in ("research", "support", "builder")}
    actions = {agent: [gate.explain(tool).action for tool in tools] for agent, gate in gates.items()}
    assert actions == {"research": ["run", "refuse"], "support": ["ask", "ask"], "builder": ["run", "run"]}
    assert [len(gate.policies) for gate in gates.values()] == [1, 2, 1]


def test_an_agent_cannot_lift_what_is_shared_by_accident(write, ledger):
    text = """
modes: {full_access: Not here.}
tools:
  pay: {state: ask, allow_if: args.n < 5, ask_if: args.n == 50, deny_if: args.n > 100 // The limit., secret: pin}
servers:
  db: {enabled: false}
policies:
  - {name: audit, tools: pay, when: args.n == 77}
agents:
  loose:
    tools: {pay: {state: allow, ask_if: args.n == 60, deny_if: args.n < 0, secret: []}}
    servers: {db: allow}
    policies: []
    modes: {}
  strict:
    tools: {pay: ask}
"""
    loose, strict = (load_gate(write(text), agent, ledger=ledger) for agent in ("loose", "strict"))
    actions = {n: loose.explain("pay", {"n": n}).action for n in (-1, 10, 50, 60, 77, 101)}
    assert actions == {-1: "refuse", 10: "run", 50: "ask", 60: "ask", 77: "ask", 101: "refuse"}
    assert loose.explain(ToolInfo("db_x", "db", "x")).action == "refuse"
    assert loose.rules.tools["pay"].secret == ("pin",) and "full_access" in loose.rules.modes
    assert strict.explain("pay", {"n": 1}).action == "ask"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"agent": "suport"}, "Did you mean 'support'"),
        ({}, "name one: research, support, builder"),
        ({"agent": "support"}, "Policies need a ledger"),
        ({"default": "allow"}, "belongs in the rule file"),
    ],
)
def test_loading_fails_early(write, options, remedy):
    with pytest.raises((ValueError, TypeError), match=remedy):
        load_gate(write(EXAMPLE), **options)


def test_the_published_schema_is_current():
    """To renew it: langgraph-approval rules schema > docs/schemas/rules.json"""
    assert json.loads((ROOT / "docs/schemas/rules.json").read_text()) == json_schema()


def test_the_schema_takes_good_files_and_marks_bad_ones():
    validator = jsonschema_rs.validator_for(json_schema())
    validator.validate(AS_DATA)
    validator.validate({"tools": {"a": "Always Allow"}, "agents": {"a": None}, "channels": {"finance": "${URL}"}})
    assert not any(map(validator.is_valid, [{"tool": {}}, {"tools": {"a": "alow"}}, {"policies": [{"name": "p"}]}]))
