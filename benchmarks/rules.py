"""What a verdict costs as a rule file grows. Run: python -m benchmarks.rules"""

import itertools
import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from langgraph_approval import Gate, Rule, RuleFile, load_gate, runs_only, within

SIZES = (10, 1000)
CALLS = {
    "a plain state": ("search", {"query": "x"}),
    "two CEL conditions": ("refund", {"amount": 40.0}),
    "a pattern": ("drop_table", {}),
    "no rule": ("other", {}),
    "`within`": ("write_file", {"path": "/srv/work/a/b.txt", "content": "x" * 1_000_000}),
    "`runs_only`": ("shell", {"command": "git status --short && ls -la src"}),
}
HEAD = """tools:
  search: allow
  drop_*: disabled
  refund: {state: ask, allow_if: "args.amount < 100", deny_if: "args.amount > 10000"}
  write_file: {state: ask, allow_if: 'within(args.path, "/srv/work")'}
  shell: {state: ask, allow_if: 'runs_only(args.command, ["git status", "ls"])'}
"""
BASELINE = {
    "search": "allow",
    "drop_*": "disabled",
    "refund": Rule("ask", allow_if=lambda c: c.args["amount"] < 100, deny_if=lambda c: c.args["amount"] > 10000),
    "write_file": Rule("ask", allow_if=lambda c: within(c.args["path"], "/srv/work")),
    "shell": Rule("ask", allow_if=lambda c: runs_only(c.args["command"], ["git status", "ls"])),
}


def rule_file(folder: str, size: int) -> Path:
    """Each added rule has its own condition, and one in five is a pattern."""
    more = (f"  tool_{n}{'' if n % 5 else '_*'}: {{state: ask, allow_if: args.n < {n}}}\n" for n in range(size - 5))
    path = Path(folder, f"{size}.yaml")
    path.write_text(HEAD + "".join(more))
    os.utime(path, (time.time() - 60,) * 2)  # For two seconds after an edit, each look reads the file.
    return path


def seconds(*functions: Callable[[], object], number: int, rounds: int = 15) -> list[float]:
    """Medians of interleaved rounds, in CPU time."""
    times = [[timeit.timeit(f, timer=time.thread_time, number=number) for f in functions] for _ in range(rounds)]
    return [statistics.median(column) / number for column in zip(*times, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [rule_file(folder, size) for size in SIZES]
        gates = [Gate(tools=BASELINE), *map(load_gate, paths)]
        print("One verdict, in microseconds. The baseline is a gate built in code, with Python conditions.\n")
        print("| call | baseline | file, 10 rules | file, 1,000 rules | 1,000 / 10 |\n|---|---|---|---|---|")
        for label, call in CALLS.items():
            base, small, large = seconds(*(partial(gate.explain, *call) for gate in gates), number=200)
            print(f"| {label} | {base * 1e6:.1f} | {small * 1e6:.1f} | {large * 1e6:.1f} | {large / small:.2f} |")
        names = map("new_{}".format, itertools.count())
        base, small, large = seconds(*(lambda g=gate: g.explain(next(names)) for gate in gates), number=50)
        print(
            f"| a tool's first call | {base * 1e6:.1f} | {small * 1e6:.1f} | {large * 1e6:.1f} | {large / small:.2f} |"
        )

        print("\nThe file, in milliseconds. The baseline only parses it, with PyYAML. Conditions are cached.\n")
        print("| rules | baseline | read and check | change one tool, with a gate following |\n|---|---|---|---|")
        for size, path in zip(SIZES, paths, strict=True):
            store, states = RuleFile(path), itertools.cycle(["ask", "allow"])
            steps = (
                partial(yaml.safe_load, path.read_text()),
                store.read,
                lambda store=store, states=states: store.set_tool("search", next(states)),
            )
            print(f"| {size:,} | {' | '.join(f'{each * 1e3:.1f}' for each in seconds(*steps, number=1, rounds=5))} |")


if __name__ == "__main__":
    main()
