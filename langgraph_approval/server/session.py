"""Routes for signing in and out."""

from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from langgraph_approval.server import door
from langgraph_approval.server.desk import AtDesk, Person

router = APIRouter(prefix="/session", tags=["session"])


class Session(BaseModel):
    name: str
    roles: list[str]
    audit: bool
    settings: bool
    can_sign_out: bool


@router.get("")
async def who_am_i(request: Request, desk: AtDesk, person: Person) -> Session:
    """Who is signed in, and what they may see beside their queues."""
    return Session(
        name=person.name,
        roles=sorted(person.roles),
        audit=desk.audits(person),
        settings=desk.administers(person) and desk.rules is not None,
        can_sign_out=door.COOKIE in request.cookies,
    )


@router.post("", status_code=204)
async def sign_in(request: Request, response: Response) -> None:
    """Keep this call's bearer token in a cookie, until the browser closes."""
    if len(quote(token := door.token_of(request), "")) > door.MAX_TOKEN:
        raise HTTPException(
            422, f"A token of over {door.MAX_TOKEN:,} characters does not fit a cookie. Use a shorter one."
        )
    door.set_session(request, response, token)


@router.delete("", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    door.set_session(request, response, None)
