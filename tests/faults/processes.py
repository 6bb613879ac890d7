"""Agents in processes of their own, which share only databases and a file that lists what the tools did."""

import json
import multiprocessing
import os
import signal
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from langgraph_approval import AlreadyDecided, Gate, Ledger, Request, resume
from tests.faults.trouble import PATIENCE, attempt, race
from tests.rig import Rig, make_tools

# Importing LangChain takes seconds, so one clean process does it and the others are forked from that.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "sqlalchemy.dialects.postgresql.psycopg"])


class SharedEffects:
    def __init__(self, path):
        self._path = Path(path)
        self._path.touch()
        self.before = self.after = lambda: None

    def append(self, effect):
        self.before()
        with self._path.open("a") as file:
            file.write(json.dumps(effect) + "\n")
        self.after()

    def take(self):
        """What was done since the last time."""
        effects = [tuple(json.loads(line)) for line in self._path.read_text().splitlines()]
        self._path.write_text("")
        return sorted(effects)


class DurableRig(Rig):
    """Its path may also be a PostgreSQL URL."""

    def _open(self):
        if not str(self.path).startswith("postgresql:"):
            return super()._open()
        options = {"autocommit": True, "row_factory": psycopg.rows.dict_row}

        async def connect():
            return AsyncPostgresSaver(await psycopg.AsyncConnection.connect(self.path, **options))

        return self.wait(connect()) if self.is_async else PostgresSaver(psycopg.connect(self.path, **options))


def with_checkpoint_tables(url):
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
    return url


@dataclass(frozen=True)
class Deployment:
    """All that a process needs to build the agent."""

    way: str
    is_async: bool
    script: list
    folder: Path
    postgres: str | None = None
    ledger: str | None = None
    rig_type: type = DurableRig

    @contextmanager
    def open(self, config=None):
        rig = self.rig_type(self.way, self.is_async, self.postgres or self.folder / "checkpoints.db")
        rig.ran = SharedEffects(self.folder / "effects.jsonl")
        rig.tools, rig.config = make_tools(rig.ran), config or rig.config
        try:
            with Ledger(self.ledger) if self.ledger else nullcontext() as ledger:
                yield rig.make(self.script, Gate(ledger=ledger))
        finally:
            rig.close()


def resume_and_die(deployment, config, command, moment):
    """Resume in a new process that is killed at one of these moments.

    `claimed`: at its first write to the checkpointer. `before`: in the tool, ahead of its effect. `inside`: after
    its effect. `after`: once the tool has returned, and before its result is saved.
    """
    process = _processes.Process(target=_resume_and_die, args=(deployment, config, command, moment), daemon=True)
    process.start()
    process.join(PATIENCE * 2)
    assert process.exitcode == -signal.SIGKILL, f"the process was to be killed, and ended with {process.exitcode}"


def _resume_and_die(deployment, config, command, moment):
    def die(*_, **__):
        os.kill(os.getpid(), signal.SIGKILL)

    with deployment.open(config) as rig:
        doomed = threading.Event()
        for name in ("put", "aput", "put_writes", "aput_writes"):
            setattr(rig.saver, name, _unless(doomed, die, getattr(rig.saver, name)))
        if moment == "claimed":
            doomed.set()
        elif moment == "before":
            rig.ran.before = die
        else:
            rig.ran.after = die if moment == "inside" else doomed.set
        rig.call("invoke", command, config)


def _unless(event, instead, function):
    @wraps(function)
    def either(*args, **options):
        return instead() if event.is_set() else function(*args, **options)

    return either


@contextmanager
def crowd(deployment, size):
    """Start processes, and give a function that has each resume with its own command at the same instant."""
    barrier = _processes.Barrier(size, timeout=PATIENCE * 2)
    pipes = [_processes.Pipe() for _ in range(size)]
    workers = [
        _processes.Process(target=_serve, args=(deployment, theirs, barrier), daemon=True) for _, theirs in pipes
    ]
    for worker, (_, theirs) in zip(workers, pipes, strict=True):
        worker.start()
        theirs.close()

    def resume_all(config, commands, *, in_step):
        """`in_step` holds them until all have read the checkpoint. Returns how many ended in each way."""
        for (ours, _), command in zip(pipes, commands, strict=True):
            ours.send((config, command, in_step))
        return Counter(ours.recv() for ours, _ in pipes)

    try:
        yield resume_all
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def assert_one_run_each_time(deployment, size, times):
    """Many processes resume one request, some rejecting it. Returns how many resumes ended in each way."""
    total = Counter()
    with deployment.open() as rig, crowd(deployment, size) as resume_all:
        for number in range(times):
            rig.config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            requests = rig.say()
            approve, reject = (resume(*map(answer, requests)) for answer in (Request.approve, Request.reject))
            in_step, some_reject = number % 2 == 0, number % 4 > 1
            commands = [reject if some_reject and each % 2 else approve for each in range(size)]
            outcomes = resume_all(rig.config, commands, in_step=in_step)
            ran, state = rig.ran.take(), rig.snapshot
            results = [message for message in state.values["messages"] if message.type == "tool"]

            assert len(set(ran)) == len(ran), f"a double run: {ran}"
            assert not state.next and len(results) == len(requests), f"the thread did not finish: {outcomes}"
            assert len(ran) == sum(result.status == "success" for result in results), f"{ran}, but told {results}"
            assert some_reject or len(ran) == len(requests)
            assert not in_step or outcomes == {"finished": 1, "lost": size - 1}, outcomes
            total += outcomes + Counter(runs=len(ran))
    return total


def _serve(deployment, pipe, barrier):
    with deployment.open() as rig:
        while True:
            rig.config, command, in_step = pipe.recv()
            barrier.wait()
            if in_step:
                [outcome] = race(rig, [command], barrier.wait)
            else:
                outcome = attempt(rig.call, "invoke", command, rig.config)
            lost = isinstance(outcome, AlreadyDecided)
            pipe.send("lost" if lost else "asked again" if "__interrupt__" in outcome else "finished")
