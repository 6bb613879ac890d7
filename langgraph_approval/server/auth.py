"""Auth handlers that keep a LangGraph server's clients from writing the gate's state or jumping past it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from langgraph_sdk import Auth

from langgraph_approval.gate.state import GRANTS
from langgraph_approval.rules.text import shorten

Check = Callable[[Mapping[str, Any]], None]


def protect(auth: Auth) -> Auth:
    """Refuse added grants, `goto`, `update_state`, `supersteps` and writes to LangGraph's own channels.

    Call it after your own handlers are registered. They still decide everything else. Where you have none for
    threads, crons or assistants, each belongs to whoever created it, since anyone who can reach a thread can answer it.
    """
    if not isinstance(auth, Auth):
        raise TypeError(f"protect() takes the langgraph_sdk.Auth that langgraph.json names. Got {auth!r}.")
    for resource, actions in _CHECKS.items():
        for action, check in actions.items():
            # The SDK allows one handler for each action, and has no public way to reach the one that is there.
            own = auth._handlers.get((resource, action))
            auth._handlers[resource, action] = [_handler(auth, check, own)]
    return auth


def _handler(auth: Auth, check: Check | None, own: list[Auth.types.Handler] | None) -> Auth.types.Handler:
    async def handler(ctx: Auth.types.AuthContext, value: Any) -> Auth.types.HandlerResult:
        if check:
            check(value)
        # The server's own order, from the most specific handler to the most general.
        wider = (auth._handlers.get(key) for key in ((ctx.resource, "*"), ("*", ctx.action), ("*", "*")))
        handlers = next(filter(None, (own, *wider, auth._global_handlers)), [_creator_only])
        result: Auth.types.HandlerResult = await handlers[-1](ctx=ctx, value=value)
        return result

    return handler


async def _creator_only(ctx: Auth.types.AuthContext, value: Any) -> Auth.types.HandlerResult:
    owner: dict[str, Any] = {"owner": ctx.user.identity}
    if ctx.resource == "assistants" and ctx.action in ("read", "search"):
        owner = {"$or": [owner, {"created_by": "system"}]}  # The server makes one for each graph.
    if ctx.action in ("create", "create_run", "update") and isinstance(value.get("metadata"), dict):
        if ctx.resource == "assistants" and value["metadata"].get("created_by") == "system":
            _refuse('"created_by": "system" would offer this assistant to every user. Leave it out of the metadata.')
        value["metadata"].update(owner)
    return owner


def _refuse(detail: str) -> NoReturn:
    raise Auth.exceptions.HTTPException(status_code=403, detail=detail)


def _check_run(run: Mapping[str, Any]) -> None:
    command = run.get("command") or {}
    if command.get("goto"):
        _refuse("Clients cannot use goto on this server, because it jumps past approvals. Answer the request instead.")
    update = command.get("update") or {}
    if isinstance(update, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in update):
        writes = [(str(key), value) for key, value in update]
    elif isinstance(update, Mapping):
        writes = list(update.items())
    else:
        _refuse("A command's update must be an object of state keys.")
    if isinstance(given := run.get("input"), Mapping):
        writes += given.items()
    for key, value in writes:
        revokes = value is None or (isinstance(value, Mapping) and all(grant is None for grant in value.values()))
        if key == GRANTS and not revokes:
            _refuse(
                f"Clients can only revoke grants, by setting one to null in {GRANTS}. Approve with remember to add one."
            )
        if key.startswith(("__", "branch:", "join:")) or key == "jump_to":
            _refuse(f"{shorten(key, 100)!r} steers the graph, so clients cannot write it. Leave it out.")
    _check_config(run)


def _check_config(holder: Mapping[str, Any]) -> None:
    for key in (*((holder.get("config") or {}).get("configurable") or ()), *(holder.get("context") or ())):
        if key.startswith("__pregel"):
            _refuse(f"{shorten(key, 100)!r} is private to LangGraph, so clients cannot set it. Leave it out.")


def _check_thread_update(value: Mapping[str, Any]) -> None:
    # Patching a thread and cancelling a run both come with metadata. A state update comes with nothing but the
    # thread's id, so a harmless one cannot be told from one that adds a grant or acts as a node.
    if "metadata" not in value:
        _refuse(
            "Clients cannot use update_state or supersteps on this server. Send the change as a run's input or update."
        )


def _check_cron(value: Mapping[str, Any]) -> None:
    _check_run(value.get("payload") or {})


_OPEN: dict[str, Check | None] = dict.fromkeys(("create", "read", "update", "delete", "search"))
_CHECKS: dict[str, dict[str, Check | None]] = {
    "threads": _OPEN | {"create_run": lambda value: _check_run(value["kwargs"]), "update": _check_thread_update},
    "crons": _OPEN | {"create": _check_cron, "update": _check_cron},
    "assistants": _OPEN | {"create": _check_config, "update": _check_config},
}
