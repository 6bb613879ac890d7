"""One lifecycle for sync and async: it is a generator that yields its waits, and a driver performs them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")


class Step(NamedTuple):
    """Something that waits, in both its forms."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]


def calling(handler: Callable[[Any], Any], request: object) -> Step:
    """Call a handler that LangChain made to match the driver: plain in a sync run, async in an async one."""
    call = partial(handler, request)
    return Step(call, call)


def blocking(function: Callable[..., T], *args: Any) -> Steps[T]:
    """Call a function that may block: directly in sync code, and off the event loop in async code."""
    result: T = yield Step(partial(function, *args), partial(asyncio.to_thread, function, *args))
    return result


def until(done: Callable[[], object]) -> Steps[None]:
    """Wait for other calls of the same run. They are in threads or in tasks, and polling serves both."""
    delay = 0.0005
    while not done():
        yield Step(partial(time.sleep, delay), partial(asyncio.sleep, delay))
        delay = min(delay * 2, 0.05)


def drive(steps: Steps[T]) -> T:
    """Perform the steps in this thread."""
    outcome: Callable[[], Step] = steps.__next__
    while True:
        try:
            step = outcome()
        except StopIteration as stop:
            return cast(T, stop.value)
        try:
            outcome = partial(steps.send, step.run())
        except BaseException as error:
            outcome = partial(steps.throw, error)


async def adrive(steps: Steps[T]) -> T:
    """Perform the steps without blocking the event loop."""
    outcome: Callable[[], Step] = steps.__next__
    while True:
        try:
            step = outcome()
        except StopIteration as stop:
            return cast(T, stop.value)
        try:
            outcome = partial(steps.send, await step.arun())
        except BaseException as error:
            outcome = partial(steps.throw, error)
