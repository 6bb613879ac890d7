"""Where a paused run lives: in a compiled graph in this process, or on a LangGraph server."""

import asyncio
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

from langgraph.pregel import Pregel
from langgraph.types import Command
from langgraph_sdk.auth import is_studio_user
from langgraph_sdk.errors import NotFoundError
from pydantic import PydanticUserError, TypeAdapter

from langgraph_approval.gate.host import pending
from langgraph_approval.gate.steps import Step, Steps
from langgraph_approval.ledger.wake import Wake

_RUNS_SEARCHED = 20


class Place(NamedTuple):
    """Where a thread stands."""

    checkpoint_id: str
    """Ids grow with time. Empty for a thread that is not there."""
    request_ids: frozenset[str] = frozenset()
    busy: bool = False
    """Whether a run may still be at work in it."""


class Host(Protocol):
    def look(self, thread_id: str, wake: Wake) -> Steps[Place]: ...

    def resume(self, thread_id: str, answers: Mapping[str, Any], wake: Wake) -> Steps[Any]: ...


def host_for(agent: object) -> Host:
    if isinstance(agent, Pregel):
        if not agent.checkpointer:
            raise ValueError("The inbox resumes runs, so its graph needs the checkpointer that they paused in.")
        return GraphHost(agent)
    if hasattr(agent, "runs") and hasattr(agent, "threads"):
        return ServerHost(agent)
    raise TypeError(f"An inbox takes a compiled graph or a LangGraph server client. Got {type(agent).__name__}.")


class GraphHost:
    def __init__(self, graph: Pregel[Any, Any, Any, Any]) -> None:
        self._graph = graph
        self._sync_only = False

    def look(self, thread_id: str, wake: Wake) -> Steps[Place]:
        config = {"configurable": {"thread_id": thread_id}}
        try:
            state = yield self._step("get_state", config)
        except NotImplementedError:  # SqliteSaver and PostgresSaver have no async methods.
            self._sync_only = True
            state = yield self._step("get_state", config)
        # A task that has neither finished nor paused is still running, unless it waits its turn to ask.
        busy = not wake.one_at_a_time and any(
            not (task.interrupts or task.error) and task.result is None for task in state.tasks
        )
        checkpoint_id = state.config["configurable"].get("checkpoint_id", "")
        return Place(checkpoint_id, frozenset(request.id for request in pending(state)), busy)

    def resume(self, thread_id: str, answers: Mapping[str, Any], wake: Wake) -> Steps[Any]:
        config = {"configurable": {**wake.configurable, "thread_id": thread_id}}
        context, schema = wake.context, self._graph.context_schema
        if isinstance(context, dict) and schema and dataclasses.is_dataclass(schema):
            # LangGraph would leave nested dataclasses and dates as the JSON that they were stored as.
            with suppress(PydanticUserError):
                context = TypeAdapter(schema).validate_python(context)
        return (yield self._step("invoke", Command(resume=dict(answers)), config, context=context))

    def _step(self, method: str, *args: Any, **options: Any) -> Step:
        run = partial(getattr(self._graph, method), *args, **options)
        arun = partial(getattr(self._graph, f"a{method}"), *args, **options)
        return Step(run, partial(asyncio.to_thread, run) if self._sync_only else arun)


class ServerHost:
    def __init__(self, client: Any) -> None:
        self._client = client

    def look(self, thread_id: str, wake: Wake) -> Steps[Place]:
        threads = self._client.threads
        try:
            state = yield _request(threads.get_state, thread_id)
            checkpoint_id = (state.get("checkpoint") or {}).get("checkpoint_id") or ""
            # Anywhere else the thread is not resumed, so the second request is saved.
            busy = checkpoint_id != wake.checkpoint_id or (yield _request(threads.get, thread_id))["status"] == "busy"
        except NotFoundError:
            return Place("")
        return Place(checkpoint_id, frozenset(request.id for request in pending(state)), busy)

    def resume(self, thread_id: str, answers: Mapping[str, Any], wake: Wake) -> Steps[Any]:
        # A server takes `context` or `configurable`, never both. It fills the context from `configurable`, whereas
        # the other way round it drops the keys that the context's schema lacks.
        configurable = wake.configurable | (wake.context if isinstance(wake.context, dict) else {})
        run = _request(
            self._client.runs.wait,
            thread_id,
            wake.assistant_id,
            command={"resume": dict(answers)},
            config={"configurable": configurable},
            multitask_strategy="reject",
            on_disconnect="continue",  # An approved tool must not be cut off because the inbox stops.
        )
        server = sys.modules.get("langgraph_api.utils")
        if server is None or wake.requester is None:
            return (yield run)

        # Inside a LangGraph server the run can be the requester's own, the way a cron's runs are its creator's.
        user, permissions = yield from self._as_authenticated(thread_id, wake.requester)
        if is_studio_user(user):  # Auth handlers know Studio's user by its class, which is not stored.
            return (yield run)

        async def as_requester() -> Any:
            server.set_auth_ctx(sys.modules["langgraph_api.auth.custom"].normalize_user(user), permissions)
            return await run.arun()

        # In a task of its own, so that the identity ends with the run.
        return (yield Step(run.run, lambda: asyncio.create_task(as_requester())))

    def _as_authenticated(self, thread_id: str, requester: str) -> Steps[tuple[Any, list[str]]]:
        """The user and permissions of the requester's latest run. The server keeps them, so the ledger need not."""
        for run in (yield _request(self._client.runs.list, thread_id, limit=_RUNS_SEARCHED)):
            conf = run["kwargs"]["config"]["configurable"]
            if conf.get("langgraph_auth_user_id") == requester:
                return conf["langgraph_auth_user"], conf.get("langgraph_auth_permissions") or []
        return {"identity": requester, "permissions": []}, []


def _request(method: Callable[..., Any], *args: Any, **options: Any) -> Step:
    call = partial(method, *args, **options)
    if not inspect.iscoroutinefunction(method):
        return Step(call, partial(asyncio.to_thread, call))

    def refuse() -> None:
        raise TypeError("This inbox has an async client. Use its async methods, or give it get_sync_client().")

    return Step(refuse, call)
