"""Notifications that have yet to be delivered. They are queued with their request, so a restart repeats none."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.schema import outbox

_SENDING = 120
"""Seconds after which a letter that was taken and never reported on is due again."""


@dataclass(frozen=True, slots=True)
class Letter:
    request_id: str
    role: str
    attempts: int
    delivered: frozenset[str]
    """The channels that have it already."""


class Outbox:
    """Reach it as `ledger.outbox`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, role: str) -> Letter | None:
        """The role's next due letter, which no other sender gets."""
        while True:
            now = time.time()
            due = sa.select(outbox).where(outbox.c.role == role, outbox.c.send_at <= now).order_by(outbox.c.send_at)
            with self._database.begin() as connection:
                if (row := connection.execute(due.limit(1)).first()) is None:
                    return None
                untaken = (*_same(row.request_id, role), outbox.c.attempts == row.attempts)
                taken = outbox.update().where(*untaken).values(send_at=now + _SENDING, attempts=row.attempts + 1)
                if connection.execute(taken).rowcount:
                    return Letter(row.request_id, role, row.attempts + 1, frozenset(json.loads(row.delivered)))

    def done(self, letter: Letter) -> None:
        with self._database.begin() as connection:
            connection.execute(outbox.delete().where(*_same(letter.request_id, letter.role)))

    def retry(self, letter: Letter, delivered: Collection[str], delay: float) -> None:
        values = {"send_at": time.time() + delay, "delivered": json.dumps(sorted(delivered))}
        with self._database.begin() as connection:
            connection.execute(outbox.update().where(*_same(letter.request_id, letter.role)).values(values))


def _same(request_id: str, role: str) -> tuple[sa.ColumnElement[bool], ...]:
    return outbox.c.request_id == request_id, outbox.c.role == role
