"""How `protect` sits beside an operator's own handlers. What it refuses is tested on a real server."""

from types import SimpleNamespace

import pytest
from langgraph_sdk import Auth

from langgraph_approval.server import protect


async def handle(auth, action, value):
    ctx = SimpleNamespace(resource="threads", action=action, user=SimpleNamespace(identity="alice"))
    return await auth._handlers["threads", action][-1](ctx=ctx, value=value)


async def test_the_operators_most_specific_handler_still_decides():
    auth = Auth()

    @auth.on.threads.create_run
    async def by_team(ctx, value):
        return {"team": "sales"}

    protect(auth)
    assert await handle(auth, "read", {}) == {"owner": "alice"}

    @auth.on
    async def deny(ctx, value):
        return False

    assert await handle(auth, "read", {}) is False
    assert await handle(auth, "create_run", {"kwargs": {}}) == {"team": "sales"}
    with pytest.raises(Auth.exceptions.HTTPException, match="goto"):
        await handle(auth, "create_run", {"kwargs": {"command": {"goto": "tools"}}})


def test_a_later_handler_cannot_silently_replace_the_checks():
    auth = protect(Auth())

    async def allow(ctx, value):
        return True

    with pytest.raises(ValueError, match="already set"):
        auth.on.threads.create_run(allow)
