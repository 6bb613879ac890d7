"""Execution claims that hold across processes."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from langgraph_approval.ledger.audit import insert_events
from langgraph_approval.ledger.claim import Claim, ClaimState
from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.events import Event
from langgraph_approval.ledger.process import at_work, this_process
from langgraph_approval.ledger.schema import claims


class Claims:
    """A claim is a row with a unique key, so the database picks the winner. Its events are saved with it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, key: str, state: ClaimState, events: Sequence[Event]) -> Claim | None:
        """Take the claim and return nothing, or return the claim that came first."""
        with self._database.begin() as connection:
            if self._database.insert_new(connection, claims, {"key": key, "state": state, **this_process()}):
                insert_events(connection, events)
                return None
        return self.find(key) or Claim("failed", time.time())

    def find(self, key: str) -> Claim | None:
        with self._database.begin() as connection:
            row = connection.execute(sa.select(claims).where(claims.c.key == key)).first()
        if row is None:
            return None
        # Guessing "dead" too early is safe: it leads to a new request, never to a run.
        died = row.state == "running" and not at_work(row, elsewhere=60)
        return Claim("failed" if died else row.state, row.since)

    def finish(self, key: str, state: ClaimState, events: Sequence[Event]) -> None:
        process = this_process()
        ours = claims.c.key == key, claims.c.host == process["host"], claims.c.pid == process["pid"]
        with self._database.begin() as connection:
            connection.execute(claims.update().where(*ours).values(state=state, since=time.time()))
            insert_events(connection, events)
