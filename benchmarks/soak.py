"""The fault tests at counts too large for the suite. Each stops with an error at the first broken promise.

python -m benchmarks.soak machine      random sequences against the reference model
python -m benchmarks.soak processes    8 processes resume one request, on PostgreSQL
python -m benchmarks.soak mixed        an allowed, an approved and a rejected call in one turn
python -m benchmarks.soak sabotage     break the gate on purpose, and see that the state machine notices
"""

import argparse
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path

from hypothesis import seed
from hypothesis.stateful import invariant, run_state_machine_as_test

from langgraph_approval.testing import call
from tests.behaviour.test_parallel import assert_mixed_turns
from tests.faults.machine import GateMachine, sequences
from tests.faults.processes import Deployment, assert_one_run_each_time, with_checkpoint_tables
from tests.faults.sabotage import SABOTAGE, complaint_about
from tests.postgres import running_postgres
from tests.rig import Rig

BATCH = 100
"""Hypothesis remembers every sequence of a run, so long soaks are made of many short ones."""


def machine(way, is_async, count):
    """`count` is shared among the six setups."""
    seen = Counter(sequences=0, steps=0, runs=0)

    class Counted(GateMachine):
        setups = ((way, is_async),)

        @invariant()
        def count_the_step(self):
            seen["steps"] += 1

        def teardown(self):
            if self.rig:
                seen.update(sequences=1, runs=len(self.ran))
            super().teardown()

    while (left := count / len(GateMachine.setups) - seen["sequences"]) > 0:
        factory = seed(f"{way}{is_async}{seen['sequences']}")(lambda: Counted())
        run_state_machine_as_test(factory, settings=sequences(min(BATCH, int(left) + 1)))
    return seen


def processes(way, is_async, count):
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        url = with_checkpoint_tables(server.new_database())
        deployment = Deployment(way, is_async, [call("send", to="a")], Path(folder), postgres=url, ledger=url)
        seen = assert_one_run_each_time(deployment, 8, count)
    return {"requests": count, **{key: seen[key] for key in ("runs", "finished", "lost", "asked again")}}


def mixed(way, is_async, count):
    with closing(Rig(way, is_async)) as rig:
        assert_mixed_turns(rig, count)
    return {"turns": count}


SOAKS = {"machine": (machine, 10_000), "processes": (processes, 100), "mixed": (mixed, 200)}


def sabotage():
    print("| the gate is broken so that | the machine found |\n|---|---|")
    for name in SABOTAGE:
        print(f"| {name} | {complaint_about(name)} |", flush=True)


def timed(soak, count, setup):
    (way, is_async), start = setup, time.perf_counter()
    try:
        found = soak(way, is_async, count)
    except Exception:
        traceback.print_exc()  # Now, and not when the other setups have ended.
        raise
    return {
        "way in": f"{way}, {'async' if is_async else 'sync'}",
        **found,
        "seconds": round(time.perf_counter() - start),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("soak", choices=[*SOAKS, "sabotage"])
    parser.add_argument("--count", type=int, help="in place of 10,000 sequences, 100 requests or 200 turns")
    parser.add_argument("--jobs", type=int, default=1, help="how many of the six setups to run at once")
    options = parser.parse_args()
    if options.soak == "sabotage":
        sabotage()
        return
    soak, count = SOAKS[options.soak]
    with ProcessPoolExecutor(options.jobs) as pool:
        running = [pool.submit(timed, soak, options.count or count, setup) for setup in GateMachine.setups]
        for number, finished in enumerate(as_completed(running)):
            row = finished.result()
            if number == 0:
                print("|", " | ".join(row), "|\n|" + "---|" * len(row))
            print("|", " | ".join(map(str, row.values())), "|", flush=True)
    print("\nNo promise was broken.")


if __name__ == "__main__":
    main()
