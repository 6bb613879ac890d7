"""Values that the ledger keeps but cannot read, such as MCP tokens."""

import os

from langgraph_approval.extras import needs_extra
from langgraph_approval.ledger.errors import LedgerError

with needs_extra("ledger"):
    import sqlalchemy as sa

    from langgraph_approval.ledger.database import Database
    from langgraph_approval.ledger.schema import sealed

with needs_extra("mcp"):
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_VERSION = b"\x01"
_NONCE = 12
_SHORTEST_SECRET = 32


class Sealed:
    """Bytes by key, under AES-GCM. The key is authenticated too, so a value copied to another row does not open."""

    def __init__(self, database: Database, secret: str) -> None:
        secret = secret.strip()
        if len(secret) < _SHORTEST_SECRET:
            raise ValueError(
                f"Tokens in the ledger need a key of at least {_SHORTEST_SECRET} random characters. "
                "Make one with `openssl rand -hex 32`, and set APPROVAL_TOKEN_KEY or pass key=."
            )
        self._database = database
        self._cipher = AESGCM(HKDF(SHA256(), 32, None, b"langgraph-approval sealed").derive(secret.encode()))

    def get(self, key: str) -> bytes | None:
        stored = self._stored(key)
        return stored and self._open(key, stored)

    def put(self, key: str, value: bytes) -> None:
        row = {"key": key, "value": self._seal(key, value)}
        with self._database.begin() as connection:
            if not self._database.insert_new(connection, sealed, row):
                connection.execute(sealed.update().where(sealed.c.key == key).values(value=row["value"]))

    def swap(self, key: str, old: bytes, new: bytes) -> bool:
        """Replace the value only if it is still `old`, and say whether it was."""
        stored = self._stored(key)
        if stored is None or self._open(key, stored) != old:
            return False
        unchanged = sealed.update().where(sealed.c.key == key, sealed.c.value == stored)
        with self._database.begin() as connection:
            return connection.execute(unchanged.values(value=self._seal(key, new))).rowcount == 1

    def delete(self, key: str) -> None:
        with self._database.begin() as connection:
            connection.execute(sealed.delete().where(sealed.c.key == key))

    def _stored(self, key: str) -> bytes | None:
        with self._database.begin() as connection:
            stored: bytes | None = connection.scalar(sa.select(sealed.c.value).where(sealed.c.key == key))
        return stored

    def _seal(self, key: str, value: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return _VERSION + nonce + self._cipher.encrypt(nonce, value, key.encode())

    def _open(self, key: str, stored: bytes) -> bytes:
        if stored[:1] != _VERSION:
            raise LedgerError("The ledger holds tokens in a newer format. Upgrade langgraph-approval.")
        try:
            return self._cipher.decrypt(stored[1 : 1 + _NONCE], stored[1 + _NONCE :], key.encode())
        except InvalidTag:
            raise LedgerError(
                "The tokens in the ledger do not open with this key. "
                "Use the key that they were stored with, or disconnect and connect again."
            ) from None
