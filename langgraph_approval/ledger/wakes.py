"""The threads that wait to be resumed, and the leases that keep two sweepers off one thread."""

import hmac
import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from langgraph_approval.ledger.audit import key
from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.process import at_work, this_process
from langgraph_approval.ledger.schema import leases, requests
from langgraph_approval.ledger.wake import Wake

LEASE = 120
"""Seconds for which a lease from another host is believed. Its holder renews it while the run lasts."""


@dataclass(frozen=True, slots=True)
class Sleeper:
    """A request's paused run."""

    request_id: str
    thread_id: str
    owner: str | None
    revision: int
    changed_at: float
    attempts: int
    wake: Wake


class Wakes:
    """Reach it as `ledger.wakes`. A decision and its wake-up are saved together, so a crash cannot part them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, request_id: str) -> Sleeper | None:
        return next(iter(self._sleepers(_SLEEPERS.where(requests.c.id == key(request_id)))), None)

    def due(self, owners: Collection[str] | None, limit: int, thread_id: str | None = None) -> list[Sleeper]:
        query = _of(owners).where(requests.c.wake_at <= time.time())
        if thread_id is not None:
            query = query.where(requests.c.thread_id == thread_id)
        return self._sleepers(query.order_by(requests.c.wake_at).limit(limit))

    def unchecked(self, owners: Collection[str] | None, limit: int) -> list[Sleeper]:
        """The open requests whose threads were looked at longest ago. They move to the back of that line."""
        query = _of(owners).where(requests.c.checked_at >= 0).order_by(requests.c.checked_at).limit(limit)
        if sleepers := self._sleepers(query):
            still_open = (requests.c.id.in_([s.request_id for s in sleepers]), requests.c.checked_at.is_not(None))
            with self._database.begin() as connection:
                connection.execute(requests.update().where(*still_open).values(checked_at=time.time()))
        return sleepers

    def finish(self, sleeper: Sleeper, retry_in: float | None) -> None:
        """Take the wake-up off the list, or put it off. If the request has changed since, it stays due."""
        same = (requests.c.id == sleeper.request_id, requests.c.revision == sleeper.revision)
        new_key = requests.update().where(same[0]).values(wake=sleeper.wake.with_new_key().model_dump_json())
        wake_at = None if retry_in is None else time.time() + retry_in
        with self._database.begin() as connection:
            connection.execute(new_key)
            connection.execute(
                requests.update().where(*same).values(wake_at=wake_at, wake_attempts=sleeper.attempts + 1)
            )

    def redeem(self, request_id: str, thread_id: str, given: str, run_id: str) -> Wake | None:
        """The request's wake, if this is its key and no other run has used it."""
        while (found := self.find(request_id)) and found.thread_id == thread_id:
            wake = found.wake
            if not hmac.compare_digest(wake.key, ascii(given)[1:-1]) or wake.run_id not in (None, run_id):
                return None
            if wake.run_id == run_id:
                return wake
            self._replace(request_id, wake, wake.model_copy(update={"run_id": run_id}))
        return None

    def _replace(self, request_id: str, old: Wake, new: Wake) -> None:
        with self._database.begin() as connection:
            stored = connection.scalar(sa.select(requests.c.wake).where(requests.c.id == request_id))
            if stored and Wake.model_validate_json(stored) == old:
                unchanged = (requests.c.id == request_id, requests.c.wake == stored)
                connection.execute(requests.update().where(*unchanged).values(wake=new.model_dump_json()))

    def lease(self, thread_id: str) -> str | None:
        """Take the right to resume a thread, and return its token. Returns nothing if someone else is at it."""
        token = uuid.uuid4().hex
        with self._database.begin() as connection:
            held = connection.execute(sa.select(leases).where(leases.c.thread_id == thread_id)).first()
            if held and at_work(held, elsewhere=LEASE):
                return None
            if held:
                connection.execute(leases.delete().where(leases.c.thread_id == thread_id, leases.c.token == held.token))
            row = {"thread_id": thread_id, "token": token, **this_process()}
            return token if self._database.insert_new(connection, leases, row) else None

    def renew(self, token: str) -> None:
        with self._database.begin() as connection:
            connection.execute(leases.update().where(leases.c.token == token).values(since=time.time()))

    def release(self, token: str) -> None:
        with self._database.begin() as connection:
            connection.execute(leases.delete().where(leases.c.token == token))

    def _sleepers(self, query: sa.Select[tuple[object, ...]]) -> list[Sleeper]:
        with self._database.begin() as connection:
            rows: Sequence[Any] = connection.execute(query).all()
        return [
            Sleeper(
                r.id, r.thread_id, r.owner, r.revision, r.changed_at, r.wake_attempts, Wake.model_validate_json(r.wake)
            )
            for r in rows
        ]


_SLEEPERS = sa.select(
    *(requests.c[name] for name in ("id", "thread_id", "owner", "revision", "changed_at", "wake_attempts", "wake"))
)


def _of(owners: Collection[str] | None) -> sa.Select[tuple[object, ...]]:
    return (
        _SLEEPERS if owners is None else _SLEEPERS.where(sa.func.coalesce(requests.c.owner, "").in_(map(key, owners)))
    )
