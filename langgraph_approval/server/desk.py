"""What the routes work with, and who is entitled to what."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, cast

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security import HTTPBearer
from langgraph_sdk.auth import is_studio_user
from starlette.applications import Starlette
from starlette.authentication import AuthenticationBackend, AuthenticationError
from starlette.middleware.authentication import AuthenticationMiddleware

from langgraph_approval.config.store import RuleStore
from langgraph_approval.gate.core import GateCore
from langgraph_approval.inbox.inbox import Inbox
from langgraph_approval.ledger.errors import DecisionError
from langgraph_approval.ledger.request import GENERAL, Approver, PolicyRequest
from langgraph_approval.rules.words import DecisionType


@dataclass(frozen=True, slots=True)
class Desk:
    inbox: Inbox
    rules: RuleStore | None
    gates: Sequence[GateCore]
    general_role: str
    audit_role: str
    admin_role: str

    def refusal(self, person: Approver, request: PolicyRequest, decision: DecisionType) -> DecisionError | None:
        """Why this person cannot give this decision now."""
        try:
            request.needs_for(person, decision)
        except DecisionError as error:
            return error
        return None

    def administers(self, person: Approver) -> bool:
        return self.admin_role in person.roles

    def audits(self, person: Approver) -> bool:
        return self.audit_role in person.roles or self.administers(person)

    def may_read(self, person: Approver, request: PolicyRequest) -> bool:
        queued = any((need.role or GENERAL) in person.queues for need in request.needs)
        return queued or person.name == request.requester or self.audits(person)


class Api(FastAPI):
    desk: Desk
    parent: Starlette


async def _desk(request: Request) -> Desk:
    return cast(Api, request.app).desk


AtDesk = Annotated[Desk, Depends(_desk)]


def _backend(app: Starlette) -> AuthenticationBackend | None:
    server = sys.modules.get("langgraph_api.auth.middleware")
    for kind, args, options in [server.auth_middleware] if server else app.user_middleware:
        if isinstance(kind, type) and issubclass(kind, AuthenticationMiddleware):
            return cast(AuthenticationBackend, options.get("backend") or args[0])
    return None


async def identify(request: Request) -> Approver | None:
    """The user that the server's own authentication sees, with their permissions as roles."""
    credentials, user = request.scope.get("auth"), request.scope.get("user")
    backend = _backend(cast(Api, request.app).parent)
    if user is None and backend is None:
        raise HTTPException(
            501, "Nobody can sign in: the app needs add_approvals(authenticate=...) or auth middleware."
        )
    # A LangGraph server leaves custom routes open unless it is told otherwise, and an app's middleware ran before the
    # session cookie became a header. So the backend is asked here.
    if (user is None or not user.is_authenticated) and backend:
        try:
            credentials, user = await backend.authenticate(request) or (None, None)
        except AuthenticationError:
            return None
    # Under `langgraph dev`, anyone who sends one header is the Studio user.
    if user is None or is_studio_user(user) or not user.is_authenticated:
        return None
    try:
        name = user.identity
    except NotImplementedError:  # Starlette's SimpleUser.
        name = user.display_name
    return Approver(str(name), credentials.scopes if credentials else ()) if name else None


async def signed_in(
    desk: AtDesk,
    person: Annotated[object, Depends(identify)],
    _: Annotated[object, Depends(HTTPBearer(auto_error=False))],
) -> Approver:
    if person is None:
        raise HTTPException(401, "Sign in with a token that this server accepts.", {"WWW-Authenticate": "Bearer"})
    if not isinstance(person, Approver):
        raise TypeError(f"authenticate= must return an Approver or None. It returned a {type(person).__name__}.")
    # Everyone who chats is signed in too, so even the general queue takes a role.
    return replace(person, general=desk.general_role in person.roles)


Person = Annotated[Approver, Depends(signed_in)]


async def auditor(desk: AtDesk, person: Person) -> None:
    if not desk.audits(person):
        raise HTTPException(403, f"The audit trail needs the role {desk.audit_role!r}.")


async def admin(desk: AtDesk, person: Person) -> None:
    if not desk.administers(person):
        raise HTTPException(403, f"Settings need the role {desk.admin_role!r}.")
