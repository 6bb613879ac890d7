"""Adding the API, the console and the sweeper to an app."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Depends, Request
from starlette.applications import Starlette

from langgraph_approval.config.store import RuleStore, store_of
from langgraph_approval.gate.core import GateCore
from langgraph_approval.inbox.inbox import Inbox
from langgraph_approval.server import audit, decisions, session, settings
from langgraph_approval.server.desk import Api, Desk, identify, signed_in
from langgraph_approval.server.door import Door
from langgraph_approval.server.page import console_page
from langgraph_approval.server.replies import answer_refusals

logger = logging.getLogger("langgraph_approval")


def add_approvals(
    app: Starlette,
    inbox: Inbox,
    *,
    gates: Iterable[GateCore] = (),
    rules: RuleStore | None = None,
    authenticate: Callable[..., Any] | None = None,
    path: str = "/approvals",
    general_role: str = "approver",
    audit_role: str = "auditor",
    admin_role: str = "admin",
    token_header: str = "authorization",
    sweep_every: timedelta | None = timedelta(seconds=5),
) -> None:
    """Mount the console and its JSON API on a FastAPI or Starlette app, and sweep the inbox for as long as it runs.

    Args:
        app: Its own lifespan is kept.
        inbox: On a LangGraph server, `Inbox(ledger, get_client())`.
        gates: Gates from `load_gate`. Admins edit the rules that they follow, and see the tools that they know.
        rules: The `RuleFile` or `LedgerRules` to edit, if the gates run elsewhere. With neither, there are no settings.
        authenticate: A FastAPI dependency that returns an `Approver`, or None for a stranger. Left out, the user comes
            from the LangGraph server's `Auth` or Starlette's `AuthenticationMiddleware`, with permissions as roles.
        path: Where the console is.
        general_role: The role that decides requests whose policy names none.
        audit_role: The role that reads the audit trail and every request.
        admin_role: The role that changes settings and policies. It reads the audit trail too.
        token_header: The header in which your authentication expects the token that a person signs in with.
        sweep_every: The longest pause between sweeps. None if another process sweeps.
    """
    if not isinstance(inbox, Inbox):
        raise TypeError(f"The second argument is an Inbox, as in Inbox(ledger, get_client()). Got {inbox!r}.")
    if not path.startswith("/") or not path.strip("/"):
        raise ValueError(f"path must name a folder, such as '/approvals'. Got {path!r}.")
    if sweep_every is not None and not (isinstance(sweep_every, timedelta) and sweep_every > timedelta(0)):
        raise ValueError(f"sweep_every must be a positive timedelta, or None. Got {sweep_every!r}.")

    gates = list(gates)
    desk = Desk(inbox, _rules_of(gates, rules), gates, general_role, audit_role, admin_role)
    api = _api(desk)
    api.parent = app
    api.state = app.state  # An app's own `authenticate` may look for its resources there.
    if authenticate:
        api.dependency_overrides[identify] = authenticate
    # First, so that a catch-all route of the app's does not hide it.
    app.router.routes.insert(0, Door(path, api, console_page(), token_header))
    if sweep_every:
        _sweep_while_running(app, inbox, sweep_every.total_seconds())


def _rules_of(gates: list[GateCore], rules: RuleStore | None) -> RuleStore | None:
    if not isinstance(rules, RuleStore | None):
        raise TypeError(f"rules= takes RuleFile(path) or LedgerRules(ledger). Got {rules!r}.")
    for gate in gates:
        store = store_of(gate)
        if store is None or store.address != (rules := rules or store).address:
            raise ValueError(
                f"The gate of agent {gate.agent!r} would ignore what admins change. "
                "Make every gate with load_gate(), from the same rules, or leave this one out."
            )
    return rules


def _api(desk: Desk) -> Api:
    api = Api(title="Approvals", version="1", openapi_url=None)
    api.desk = desk
    schema = APIRouter()

    @schema.get("/openapi.json", include_in_schema=False)
    def openapi(request: Request) -> dict[str, Any]:
        return api.openapi() | {"servers": [{"url": request.scope["root_path"]}]}

    routers = [session.router, decisions.router, audit.router, schema]
    if desk.rules is not None:
        routers.append(settings.router)
    for router in routers:
        api.include_router(router, prefix="/api", dependencies=[Depends(signed_in)])
    answer_refusals(api)
    return api


def _sweep_while_running(app: Starlette, inbox: Inbox, pause: float) -> None:
    own = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[Any]:
        async with own(app) as state:
            sweeper = asyncio.create_task(_sweep(inbox, pause), name="approval-sweeper")
            try:
                yield state
            finally:
                sweeper.cancel()
                with suppress(asyncio.CancelledError):
                    await sweeper

    app.router.lifespan_context = lifespan


async def _sweep(inbox: Inbox, longest: float) -> None:
    pause = longest
    while True:
        try:
            # The inbox resumes only so many runs at once, so while it has work the sweeps come sooner.
            pause = min(0.25 if (await inbox.asweep()).resumed else 2 * pause, longest)
        except Exception as error:
            pause = longest
            logger.warning("A sweep failed, and the next one is in %g s. %r", pause, error)
        await asyncio.sleep(pause)
