"""The audit trail: writing it, asking it questions and pruning it."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import Any, TextIO, TypedDict, Unpack, get_args

import sqlalchemy as sa

from langgraph_approval.ledger import export, schema
from langgraph_approval.ledger.backlog import Backlog
from langgraph_approval.ledger.database import Database
from langgraph_approval.ledger.events import Event, Kind
from langgraph_approval.rules.text import shorten, visible
from langgraph_approval.rules.words import SEVERITIES, Severity, suggest

_events = schema.events
_IN_BODY = [field.name for field in fields(Event) if field.name not in ("id", "at", "kind")]
_PAGE = 1000


class Filters(TypedDict, total=False):
    """Which events. Each filter that is given must hold."""

    kind: Kind | Collection[Kind] | None
    agent: str | None
    tool: str | None
    policy: str | None
    severity: Severity | None
    person: str | None
    """The requester, or whoever decided."""
    request_id: str | None
    since: datetime | None
    until: datetime | None


def key(text: str | None) -> str | None:
    """Text fit for an indexed column: PostgreSQL refuses NUL and long keys, and a model can name a tool anything."""
    return text and shorten(visible(text[:300]), 250)


def insert_events(connection: sa.Connection, events: Sequence[Event]) -> None:
    if events:
        connection.execute(_events.insert(), [_row(event) for event in events])


class Audit:
    """Reach it as `ledger.audit`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.backlog = Backlog(self.record)
        """Events that a call does not wait for."""

    def record(self, events: Sequence[Event]) -> None:
        with self._database.begin() as connection:
            insert_events(connection, events)

    def events(
        self, *, limit: int = 100, after: Event | None = None, oldest_first: bool = False, **filters: Unpack[Filters]
    ) -> list[Event]:
        """One page, newest first. For the next, pass the last event as `after`."""
        self.backlog.flush()
        with self._database.begin() as connection:
            return _page(connection, _where(connection, filters), limit, after, oldest_first)

    def stream(self, **filters: Unpack[Filters]) -> Iterator[Event]:
        """All matching events, oldest first, in constant memory."""
        self.backlog.flush()
        with self._database.begin() as connection:
            where = _where(connection, filters)
        page: list[Event] = []
        while True:
            with self._database.begin() as connection:
                page = _page(connection, where, _PAGE, page[-1] if page else None, oldest_first=True)
            yield from page
            if len(page) < _PAGE:
                return

    def export(self, file: TextIO, format: export.Format = "jsonl", **filters: Unpack[Filters]) -> int:
        """Write all matching events to an open text file, and return how many there were."""
        return export.write(self.stream(**filters), file, format)

    def summary(self, **filters: Unpack[Filters]) -> dict[str, Counter[str]]:
        """For each policy, how often each kind of event and each decision occurred.

        `observed` counts the calls that an observing policy would have stopped.
        """
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        groups = (_events.c.policies, _events.c.kind, _events.c.decision)
        for policies, kind, decision, count in self._count(groups, filters, _events.c.policies > ""):
            for policy in json.loads(policies):
                if filters.get("policy") in (None, policy):
                    counts[policy].update(dict.fromkeys(filter(None, (kind, decision)), count))
        return dict(sorted(counts.items()))

    def timeline(self, step: timedelta, **filters: Unpack[Filters]) -> dict[datetime, Counter[str]]:
        """How often each kind of event occurred in each stretch of time that has any."""
        seconds = max(1, int(step.total_seconds()))
        # PostgreSQL's cast rounds and SQLite's truncates.
        whole = sa.cast(
            _events.c.at if self._database.engine.name == "sqlite" else sa.func.floor(_events.c.at), sa.BigInteger
        )
        bucket = (whole // sa.literal_column(str(seconds), sa.BigInteger)).label("bucket")
        counts: dict[datetime, Counter[str]] = defaultdict(Counter)
        for number, kind, count in self._count((bucket, _events.c.kind), filters):
            counts[datetime.fromtimestamp(number * seconds, UTC)][kind] = count
        return dict(sorted(counts.items()))

    def prune(self, older_than: timedelta) -> int:
        """Delete events, claims and finished requests past this age. Returns the number of events deleted."""
        if older_than <= timedelta(0):
            raise ValueError(f"older_than must be positive. Got {older_than}.")
        self.backlog.flush()
        cutoff = time.time() - older_than.total_seconds()
        requests, claims = schema.requests, schema.claims
        finished = (requests.c.changed_at < cutoff, requests.c.due_at.is_(None), requests.c.wake_at.is_(None))
        self._delete(requests.c.id, *finished)
        self._delete(claims.c.key, claims.c.since < cutoff)
        return self._delete(_events.c.id, _events.c.at < cutoff)

    def _delete(self, id_: sa.Column[Any], *where: sa.ColumnElement[bool]) -> int:
        """In batches, so that agents never wait long for SQLite's one write lock."""
        total = 0
        while True:
            batch = sa.select(id_).where(*where).limit(5 * _PAGE)
            with self._database.begin() as connection:
                deleted = connection.execute(sa.delete(id_.table).where(id_.in_(batch))).rowcount
            if not deleted:
                return total
            total += deleted

    def _count(self, groups: Sequence[Any], filters: Filters, *where: sa.ColumnElement[bool]) -> Sequence[Any]:
        self.backlog.flush()
        with self._database.begin() as connection:
            query = sa.select(*groups, sa.func.count()).where(*where, *_where(connection, filters)).group_by(*groups)
            return connection.execute(query).all()


def _row(event: Event) -> dict[str, Any]:
    body = {name: value for name in _IN_BODY if (value := getattr(event, name)) is not None}
    return {
        "at": event.at.timestamp(),
        "kind": event.kind,
        "tool": key(event.tool),
        "agent": key(event.agent),
        "request_id": event.request_id,
        "policies": json.dumps(event.policies) if event.policies else None,
        "severity": event.severity,
        "requester": key(event.requester),
        "decided_by": key(event.by),
        "decision": event.decision,
        "body": json.dumps(body, default=str, skipkeys=True),
    }


def _page(
    connection: sa.Connection, where: list[sa.ColumnElement[bool]], limit: int, after: Event | None, oldest_first: bool
) -> list[Event]:
    at, id_ = _events.c.at, _events.c.id
    query = sa.select(id_, at, _events.c.kind, _events.c.body).where(*where).limit(limit)
    if after:
        place, last = sa.tuple_(at, id_), (after.at.timestamp(), after.id)
        query = query.where(place > last if oldest_first else place < last)
    events = []
    for row in connection.execute(query.order_by(at, id_) if oldest_first else query.order_by(at.desc(), id_.desc())):
        body = json.loads(row.body)
        body["policies"] = tuple(body["policies"])
        events.append(Event(id=row.id, at=datetime.fromtimestamp(row.at, UTC), kind=row.kind, **body))
    return events


def _known(noun: str, words: Collection[str], choices: Collection[str]) -> Collection[str]:
    for word in words:
        if word not in choices:
            raise ValueError(f"Unknown {noun} {word!r}. {suggest(word, choices)}")
    return words


def _where(connection: sa.Connection, filters: Filters) -> list[sa.ColumnElement[bool]]:
    _known("filter", filters, Filters.__annotations__)
    column = _events.c
    exact = {"agent": filters.get("agent"), "tool": filters.get("tool"), "request_id": filters.get("request_id")}
    where: list[sa.ColumnElement[bool]] = [column[name] == key(text) for name, text in exact.items() if text]
    if kind := filters.get("kind"):
        where.append(column.kind.in_(_known("kind", [kind] if isinstance(kind, str) else kind, get_args(Kind))))
    if severity := filters.get("severity"):
        where.append(column.severity.in_(_known("severity", [severity], SEVERITIES)))
    if policy := filters.get("policy"):
        # The column holds a list of names. There are few distinct lists, so they are matched here.
        lists = connection.scalars(sa.select(column.policies).where(column.policies > "").distinct())
        where.append(column.policies.in_([names for names in lists if policy in json.loads(names)]))
    if person := key(filters.get("person")):
        where.append((column.requester == person) | (column.decided_by == person))
    if since := filters.get("since"):
        where.append(column.at >= since.timestamp())
    if until := filters.get("until"):
        where.append(column.at < until.timestamp())
    return where
