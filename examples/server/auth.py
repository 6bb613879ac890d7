"""Who may use this server. Replace the table with your identity provider."""

from langgraph_sdk import Auth

from langgraph_approval.server import protect

ACCOUNTS = {
    "alice-token": {"identity": "alice", "permissions": []},
    "bob-token": {"identity": "bob", "permissions": ["finance", "approver"]},
    "carol-token": {"identity": "carol", "permissions": ["admin"]},
}

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict[bytes, bytes]) -> dict[str, object]:
    # Agent Chat UI sends its key as x-api-key.
    token = headers.get(b"authorization", b"").removeprefix(b"Bearer ") or headers.get(b"x-api-key", b"")
    if account := ACCOUNTS.get(token.decode("latin-1")):
        return account
    raise Auth.exceptions.HTTPException(status_code=401, detail="Unknown token.")


@auth.on.store
async def no_store(ctx: Auth.types.AuthContext, value: object) -> bool:
    return False


protect(auth)  # With no handlers of our own for them, threads belong to whoever created them.
