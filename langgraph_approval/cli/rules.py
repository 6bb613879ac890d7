"""Commands that try a rule file without running an agent, and that keep rules in the ledger."""

import difflib
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from langgraph_approval.cli.common import (
    AsJson,
    LedgerUrl,
    load_object,
    open_ledger,
    plain_errors,
    print_json,
    print_table,
)
from langgraph_approval.rules.text import json_object, summary, visible

if TYPE_CHECKING:
    from langgraph_approval.config.store import Snapshot
    from langgraph_approval.gate.tools import Spec

app = typer.Typer()
stored = typer.Typer(help="Keep rules in the ledger, for several machines.", no_args_is_help=True)
app.add_typer(stored, name="rules")

File = Annotated[Path, typer.Argument(help="A YAML or JSON rule file.")]
Agent = Annotated[str | None, typer.Option(help="Whose rules to take.")]
Tools = Annotated[
    str | None,
    typer.Option(help="module:name or file.py:name of a list of tools, a compiled agent, or a function for either."),
]
Name = Annotated[str, typer.Option(help="Which of the ledger's rule documents.")]


def _read(file: Path) -> "Snapshot":
    from langgraph_approval.config.store import RuleFile

    return RuleFile(file).read()


def _specs(tools: str | None) -> "list[Spec]":
    from langgraph_approval.config.review import specs_in

    return specs_in(load_object(tools)) if tools else []


def _say(text: str) -> None:
    print(visible(text))


@app.command()
@plain_errors()
def check(file: File, agent: Agent = None, tools: Tools = None, as_json: AsJson = False) -> None:
    """Find the mistakes in a rule file. With --tools, also show what each tool gets. Exits with 1 on a mistake."""
    from langgraph_approval.config import review
    from langgraph_approval.config.errors import Problem, RuleError
    from langgraph_approval.rules.profile import Profiles

    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    try:
        document = _read(file).document
    except RuleError as error:
        problems = list(error.problems)
    else:
        document.check_agent(agent, required=bool(tools))
        profiles, specs = Profiles(document.rules_for(agent)), _specs(tools)
        problems = [Problem(None, each) for each in review.mistakes(profiles, specs)]
        notes = [*review.remarks(document), *(review.unused(profiles, specs) if specs else ())]
        for each in (profiles.of(spec.info) for spec in specs):
            row = {"tool": each.tool.name, "state": each.state, "reason": each.reason}
            rows.append(row | {"conditions": review.conditions(each), "policies": [p.name for p in each.policies]})
    if as_json:
        print_json({"ok": not problems, "problems": [p._asdict() for p in problems], "notes": notes, "tools": rows})
        raise typer.Exit(bool(problems))
    if rows:
        cells = ([", ".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows)
        print_table(("Tool", "State", "Why", "Conditions", "Policies"), cells, empty="")
    for note in notes:
        _say(f"Note: {note}")
    if problems:
        raise RuleError(str(file), problems)
    _say(f"{file} is valid.")


@app.command()
@plain_errors()
def explain(
    file: File,
    tool: Annotated[str, typer.Argument(help="The tool's name, as the model sees it.")],
    args: Annotated[str, typer.Argument(help="Its arguments, as a JSON object.")] = "{}",
    agent: Agent = None,
    server: Annotated[str | None, typer.Option(help="Its MCP server. Left out, it is read from the prefix.")] = None,
    tools: Tools = None,
    mode: Annotated[str | None, typer.Option(help="The thread's mode.")] = None,
    user: Annotated[str | None, typer.Option(help="Who is chatting.")] = None,
    plan: Annotated[bool, typer.Option("--plan", help="In plan mode.")] = False,
    unattended: Annotated[bool, typer.Option("--unattended", help="With nobody watching.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say whether one call would run, ask or be refused, and why."""
    from langgraph_approval.config.review import spec_for
    from langgraph_approval.gate.core import judge_call
    from langgraph_approval.gate.thread import Thread
    from langgraph_approval.rules.profile import Profiles

    document = _read(file).document
    document.check_agent(agent, required=True)
    rules = document.rules_for(agent)
    spec = spec_for(tool, server, rules, _specs(tools))
    verdict = judge_call(
        Profiles(rules), spec, json_object(args), Thread(chosen=mode, plan=plan, unattended=unattended, user=user)
    )
    policies = {key: [policy.name for policy in getattr(verdict, key)] for key in ("policies", "observed")}
    if as_json:
        print_json({"action": verdict.action, "reason": verdict.reason, "server": spec.info.server, **policies})
        return
    _say(f"{verdict.action}: {verdict.reason}")
    for name in policies["observed"]:
        _say(f"Policy {name!r} observes it.")


@app.command()
@plain_errors()
def replay(
    file: File,
    ledger: LedgerUrl,
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    since: Annotated[str | None, typer.Option(help="Only calls this recent, such as 7d.")] = None,
    tools: Tools = None,
    as_json: AsJson = False,
) -> None:
    """Judge the calls in the audit trail by this file, and show which verdicts would differ."""
    from langgraph_approval.config.replay import replay as judge_again
    from langgraph_approval.rules.words import read_duration

    document = _read(file).document
    document.check_agent(agent)
    start = datetime.now(UTC) - read_duration(since) if since else None
    with open_ledger(ledger) as opened:
        result = judge_again(document, opened.audit.stream(agent=agent, since=start), _specs(tools))
    if as_json:
        print_json(vars(result) | {"differences": [asdict(each) for each in result.differences]})
        return
    rows = (
        (d.calls, d.agent, d.tool, d.before, d.after, summary(first["args"] or {}, 60), why)
        for d in result.differences
        for first in d.examples[:1]
        for why in [f"Uncertain: {d.uncertain}." if d.uncertain else first["reason"]]
    )
    print_table(("Calls", "Agent", "Tool", "Was", "Would", "Example", "Why"), rows, empty="No verdict would differ.")
    _say(f"Of {result.calls:,} calls, {result.changed:,} would differ and {result.uncertain:,} are uncertain.")
    _say(f"People were asked {result.asked_before:,} times, and would be asked {result.asked_after:,} times.")
    for name, count in result.skipped.items():
        _say(f"Skipped {count:,} calls by agent {name}, which is not under `agents`.")


@stored.command()
@plain_errors()
def push(
    file: File,
    ledger: LedgerUrl,
    name: Name = "default",
    by: Annotated[str | None, typer.Option(help="Who to record. Left out, your login name.")] = None,
    revision: Annotated[str | None, typer.Option(help="Refuse unless this is still the latest revision.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check a file and make it the ledger's latest revision. Running gates take it up."""
    from langgraph_approval.config.store import LedgerRules
    from langgraph_approval.ledger.ledger import Ledger

    text = _read(file).text
    with Ledger(ledger) as opened:
        store = LedgerRules(opened, name)
        before = str(store.stamp())
        saved = store.write(text, revision=revision, by=by).revision
    if as_json:
        print_json({"name": name, "revision": saved, "changed": saved != before})
    else:
        _say(f"{'Saved as' if saved != before else 'No change from'} revision {saved} of {name!r}.")


@stored.command()
@plain_errors()
def pull(
    ledger: LedgerUrl,
    file: Annotated[Path | None, typer.Argument(help="Where to write it. Left out, it is printed.")] = None,
    name: Name = "default",
    revision: Annotated[int | None, typer.Option(help="An earlier revision.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite edits that were never pushed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch the rules from the ledger."""
    from langgraph_approval.config.store import LedgerRules, RuleFile

    with open_ledger(ledger) as opened:
        store = LedgerRules(opened, name)
        number = revision or int(store.fetch()[1])
        found = next((each for each in store.history(1, up_to=number) if each.number == number), None)
        if found is None:
            raise ValueError(f"{name!r} has no revision {number}. List them with: langgraph-approval rules log")
        if file and file.exists() and not force and not store.ever_held(RuleFile(file).fetch()[0]):
            raise ValueError(f"{file} has edits that were never pushed. Pull to another file, or pass --force.")
    if file:
        RuleFile(file).write(found.text)
    if as_json:
        print_json({"name": name, "revision": str(number), "text": found.text})
    elif file:
        _say(f"Wrote revision {number} of {name!r} to {file}.")
    else:
        print(found.text, end="")


@stored.command()
@plain_errors()
def log(
    ledger: LedgerUrl,
    name: Name = "default",
    limit: Annotated[int, typer.Option(min=1, help="How many revisions.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, newest first."""
    from langgraph_approval.config.store import LedgerRules

    with open_ledger(ledger) as opened:
        store = LedgerRules(opened, name)
        store.fetch()  # Says what to do if there are none.
        history = store.history(limit + 1)
    entries: list[dict[str, Any]] = []
    for new, old in zip(history[:limit], [*(each.text for each in history[1:]), ""], strict=False):
        diff = list(difflib.unified_diff(old.splitlines(), new.text.splitlines(), n=2, lineterm=""))[2:]
        entries.append({"revision": str(new.number), "by": new.by, "at": new.at.isoformat(), "diff": diff})
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        for line in (f"Revision {entry['revision']} by {entry['by']} at {entry['at'][:19]}Z", *entry["diff"], ""):
            _say(line)


@stored.command()
@plain_errors()
def schema(as_json: AsJson = True) -> None:
    """Print the JSON Schema of rule files, for editors."""
    from langgraph_approval.config.schema import json_schema

    print_json(json_schema())
