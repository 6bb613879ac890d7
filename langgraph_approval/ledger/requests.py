"""Requests under policies, stored so that each step is taken once, whoever else is trying."""

import json
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from langgraph_approval.ledger.audit import insert_events, key
from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.errors import UnknownRequest
from langgraph_approval.ledger.events import Event
from langgraph_approval.ledger.request import GENERAL, LEFT_BEHIND, PolicyRequest
from langgraph_approval.ledger.schema import outbox, queue, requests
from langgraph_approval.ledger.wake import Wake
from langgraph_approval.rules.words import SEVERITIES, Severity

Change = Callable[[PolicyRequest], tuple[PolicyRequest, list[Event]]]


class Requests:
    """Reach it as `ledger.requests`. Approvers go through `Inbox`, which also resumes the run."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.listeners: list[Callable[[], object]] = []
        """Called after this process files a request. They must return at once."""

    def file(self, request: PolicyRequest, wake: Wake, events: Sequence[Event]) -> None:
        """Add the request with its events, unless it is there already."""
        row = {
            "id": request.id,
            "thread_id": request.thread_id,
            "checkpoint_id": wake.checkpoint_id,
            "owner": key(request.owner),
            "revision": 0,
            "wake_attempts": 0,
            "wake": wake.model_dump_json(),
            **_columns(request),
        }
        with self._database.begin() as connection:
            if not self._database.insert_new(connection, requests, row):
                return
            insert_events(connection, events)
            _enqueue(connection, request)
            # Latest first, so that each role hears of the request when its first need opens.
            for role, at in {
                n.role: n.opens_at for n in sorted(request.unmet, key=lambda n: -n.opens_at.timestamp())
            }.items():
                row = {"request_id": request.id, "role": role or GENERAL, "attempts": 0, "delivered": "[]"}
                connection.execute(outbox.insert(), {**row, "send_at": at.timestamp()})
        for listener in list(self.listeners):
            listener()

    def get(self, request_id: str) -> PolicyRequest:
        """The request as it stands now, deadlines applied."""
        return self.change(request_id, lambda request: (request, []))

    def find(self, request_id: str) -> PolicyRequest | None:
        try:
            return self.get(request_id)
        except UnknownRequest:
            return None

    def change(self, request_id: str, step: Change, *, wake: bool = True) -> PolicyRequest:
        """Apply the deadlines and then the step, atomically. `wake` queues a resume if one is due."""
        while True:
            with self._database.begin() as connection:
                query = sa.select(requests.c.revision, requests.c.body).where(requests.c.id == key(request_id))
                row = connection.execute(query).first()
            if row is None:
                raise UnknownRequest(f"The ledger has no request {request_id!r}. List the pending ones for their ids.")
            stored = _load(row.body)
            request, events = stored.at(datetime.now(UTC))
            # A deadline is saved by itself, so that it stands even if the step is refused.
            timed = bool(events)
            if not timed:
                request, events = step(request)
                if not events:
                    return request
            if self._save(stored, request, row.revision, events, wake=wake or timed) and not timed:
                return request

    def withdraw(self, request_id: str, reason: str) -> PolicyRequest:
        return self.change(request_id, lambda request: request.withdrawn(reason), wake=False)

    def withdraw_before(self, thread_id: str, checkpoint_id: str) -> None:
        """Withdraw the open requests that a thread left behind on its way to this checkpoint."""
        left = (requests.c.thread_id == thread_id, requests.c.checkpoint_id < checkpoint_id)
        with self._database.begin() as connection:
            ids = connection.scalars(sa.select(requests.c.id).where(*left, requests.c.due_at.is_not(None))).all()
        for request_id in ids:
            self.withdraw(request_id, LEFT_BEHIND)

    def pending(
        self,
        *,
        roles: Collection[str] | None = None,
        agents: Collection[str] | None = None,
        tool: str | None = None,
        policy: str | None = None,
        severity: Severity | None = None,
        requester: str | None = None,
        limit: int = 50,
        after: PolicyRequest | None = None,
    ) -> list[PolicyRequest]:
        """What waits for approvers: the highest severity first, then the nearest deadline."""
        now, q = time.time(), queue.c
        place = (q.rank, q.expires_at, q.request_id)
        ranks = [_rank(severity)] if severity else range(len(SEVERITIES))
        query = sa.select(*place).distinct().where(q.opens_at <= now, q.expires_at > now).order_by(*place)
        for column, value in ((q.tool, tool), (q.policy, policy), (q.requester, requester)):
            if value is not None:
                query = query.where(column == key(value))
        if agents is not None:
            query = query.where(q.owner.in_(map(key, agents)))
        if after:
            query = query.where(sa.tuple_(*place) > (_rank(after.severity), after.expires_at.timestamp(), after.id))
        queries = [query] if roles is None else [query.where(q.role == role) for role in roles]
        ids: list[str] = []
        with self._database.begin() as connection:
            # One range of one index for each rank and role, so the cost does not grow with the queue.
            for rank in ranks:
                if room := limit - len(ids):
                    found = {
                        tuple(row)
                        for each in queries
                        for row in connection.execute(each.where(q.rank == rank).limit(room))
                    }
                    ids += [request_id for *_, request_id in sorted(found)[:room]]
            rows = connection.execute(sa.select(requests.c.id, requests.c.body).where(requests.c.id.in_(ids)))
            bodies = {row.id: row.body for row in rows}
        current = (_load(bodies[request_id]).at(datetime.now(UTC))[0] for request_id in ids)
        return [request for request in current if request.status == "open"]

    def apply_deadlines(self, limit: int) -> list[PolicyRequest]:
        """Escalate or expire the requests with a deadline that nothing has acted on yet."""
        query = sa.select(requests.c.id).where(requests.c.due_at <= time.time()).order_by(requests.c.due_at)
        with self._database.begin() as connection:
            ids = connection.scalars(query.limit(limit)).all()
        return list(filter(None, map(self.find, ids)))

    def _save(
        self, old: PolicyRequest, new: PolicyRequest, revision: int, events: Sequence[Event], *, wake: bool
    ) -> bool:
        values = {"revision": revision + 1, **_columns(new)}
        if wake and (new.status, new.inline) != (old.status, old.inline):
            values |= {"wake_at": time.time(), "wake_attempts": 0}
        unchanged = (requests.c.id == old.id, requests.c.revision == revision)
        with self._database.begin() as connection:
            if not connection.execute(requests.update().where(*unchanged).values(values)).rowcount:
                return False
            insert_events(connection, events)
            connection.execute(queue.delete().where(queue.c.request_id == old.id))
            roles = _enqueue(connection, new)
            connection.execute(outbox.delete().where(outbox.c.request_id == old.id, outbox.c.role.not_in(roles)))
        return True


def _rank(severity: Severity) -> int:
    return SEVERITIES[::-1].index(severity)


def _load(body: str) -> PolicyRequest:
    return PolicyRequest.model_validate(json.loads(body))


def _columns(request: PolicyRequest) -> dict[str, Any]:
    now, due_at = time.time(), request.due_at
    return {
        # The standard library's encoder escapes NUL and lone surrogates, which databases refuse.
        "body": json.dumps(request.model_dump(), default=str),
        "changed_at": now,
        "due_at": due_at and due_at.timestamp(),
        "checked_at": due_at and now,
    }


def _enqueue(connection: sa.Connection, request: PolicyRequest) -> list[str]:
    """List the request under each policy that it still waits for, and return their roles."""
    rows: list[dict[str, Any]] = [
        {
            "request_id": request.id,
            "policy": key(need.policy),
            "role": need.role or GENERAL,
            "owner": key(request.owner),
            "tool": key(request.tool),
            "requester": key(request.requester),
            "rank": _rank(request.severity),
            "opens_at": need.opens_at.timestamp(),
            "expires_at": request.expires_at.timestamp(),
        }
        for need in (request.unmet if request.status == "open" else ())
    ]
    if rows:
        connection.execute(queue.insert(), rows)
    return [row["role"] for row in rows]
