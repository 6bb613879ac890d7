"""One lifecycle for sync and async: it is a generator that yields its waits, and a driver performs them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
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


def sleep(seconds: float) -> Step:
    return Step(partial(time.sleep, seconds), partial(asyncio.sleep, seconds))


def isolated(steps: Steps[T]) -> Steps[T]:
    """Perform steps with none of the caller's context variables, which hold its config and its identity."""
    context = Context()
    result: T = yield Step(
        partial(context.run, drive, steps), lambda: asyncio.create_task(adrive(steps), context=context)
    )
    return result


def until(done: Callable[[], object]) -> Steps[None]:
    """Wait for other work. It may be in threads or in tasks, and polling serves both."""
    delay = 0.0005
    while not done():
        yield sleep(delay)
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
