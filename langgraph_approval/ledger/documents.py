"""Rule documents, with every revision and who made it."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from langgraph_approval.ledger.audit import key
from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.schema import documents


@dataclass(frozen=True, slots=True)
class Revision:
    number: int
    text: str
    by: str
    at: datetime


class Documents:
    """A revision is a row with a unique number, so the database picks the winner among writers."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def latest(self, name: str) -> int:
        """The newest revision's number, or 0."""
        with self._database.begin() as connection:
            return connection.scalar(sa.select(sa.func.max(documents.c.revision)).where(documents.c.name == name)) or 0

    def history(self, name: str, *, limit: int, up_to: int | None = None) -> list[Revision]:
        """Newest first."""
        query = sa.select(documents).where(documents.c.name == name).order_by(documents.c.revision.desc()).limit(limit)
        with self._database.begin() as connection:
            rows = connection.execute(query if up_to is None else query.where(documents.c.revision <= up_to)).all()
        return [Revision(row.revision, row.text, row.changed_by, datetime.fromtimestamp(row.at, UTC)) for row in rows]

    def holds(self, name: str, text: str) -> bool:
        with self._database.begin() as connection:
            return bool(
                connection.scalar(sa.select(sa.exists().where(documents.c.name == name, documents.c.text == text)))
            )

    def add(self, name: str, number: int, text: str, by: str) -> bool:
        """Save a revision, unless another writer took its number."""
        row = {"name": name, "revision": number, "text": text, "changed_by": key(by), "at": time.time()}
        with self._database.begin() as connection:
            return self._database.insert_new(connection, documents, row)
