"""Ways to make things go wrong in one process: tools that break or dawdle, and resumes that race."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from langchain_core.tools import tool

from langgraph_approval import AlreadyDecided

PATIENCE = 30


class ToolBroke(ConnectionError):
    """A `ConnectionError`, so that every retry policy tries again."""


class Effects(list):
    """What the tools did. The next `failures` of them raise after their effect."""

    failures = 0

    def append(self, effect):
        super().append(effect)
        if self.failures:
            self.failures -= 1
            raise ToolBroke("The line went dead.")


class Held:
    """A tool named `hold` that has its effect and then waits to be let go."""

    def __init__(self, ran):
        self.entered, self.let_go = threading.Event(), threading.Event()

        @tool
        def hold() -> str:
            """Take a long time."""
            ran.append(("hold", None))
            self.entered.set()
            assert self.let_go.wait(PATIENCE)
            return "held"

        self.tool = hold


def hanging(ran):
    @tool
    async def hang() -> str:
        """Never return."""
        ran.append(("hang", None))
        await asyncio.Event().wait()

    return hang


def only(*names):
    """Limit a test to some of the rigs."""
    timed = [each for name in names for each in ([name] if "-" in name else [f"{name}-sync", f"{name}-async"])]
    return pytest.mark.parametrize("quick_rig", timed, indirect=True)


def assert_asked_anew(requests, earlier):
    [request] = requests
    assert request.id != earlier.id and "may have run" in request.notice
    return request


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def attempt(function, *args):
    """The result, or the `AlreadyDecided` that came in its place."""
    try:
        return function(*args)
    except AlreadyDecided as error:
        return error


def race(rig, commands, others=lambda: None):
    """Resume with each command at once, in threads or asyncio tasks.

    All read the checkpoint before any goes on. `others` waits for racers in other processes to have done so.
    """
    return rig.wait(_race_tasks(rig, commands, others)) if rig.is_async else _race_threads(rig, commands, others)


def _race_threads(rig, commands, others):
    read, barrier = rig.saver.get_tuple, threading.Barrier(len(commands), others, PATIENCE)

    def read_together(config):
        found = read(config)
        barrier.wait()
        return found

    with mock.patch.object(rig.saver, "get_tuple", read_together), ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: attempt(rig.agent.invoke, command, rig.config), commands))


async def _race_tasks(rig, commands, others):
    read, barrier = rig.saver.aget_tuple, asyncio.Barrier(len(commands))

    async def read_together(config):
        found = await read(config)
        if await barrier.wait() == 0:
            others()
        return found

    with mock.patch.object(rig.saver, "aget_tuple", read_together):
        return await asyncio.gather(*(aattempt(rig.agent.ainvoke(command, rig.config)) for command in commands))


async def aattempt(awaitable):
    try:
        return await awaitable
    except AlreadyDecided as error:
        return error


def meanwhile(rig, first, ready, second, then):
    """Resume with `first`. Once `ready()`, resume with `second` too, and call `then()`. Returns both outcomes."""

    async def in_tasks():
        running = asyncio.ensure_future(aattempt(rig.agent.ainvoke(first, rig.config)))
        try:
            await asyncio.to_thread(eventually, ready)
            late = await aattempt(rig.agent.ainvoke(second, rig.config))
        finally:
            then()
        return await running, late

    if rig.is_async:
        return rig.wait(in_tasks())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(attempt, rig.agent.invoke, first, rig.config)
        try:
            eventually(ready)
            late = attempt(rig.agent.invoke, second, rig.config)
        finally:
            then()
        return running.result(), late
