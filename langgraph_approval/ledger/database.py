"""The connection to the ledger's database, which brings its schema up to date when it opens."""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from langgraph_approval.extras import needs_extra
from langgraph_approval.ledger.errors import LedgerError
from langgraph_approval.ledger.schema import REVISION

_PATIENCE = 10
"""Seconds to wait for a connection or a lock before the ledger counts as down."""
_MIGRATION_LOCK = 0x617070726F76616C
_ALEMBIC = threading.Lock()
"""Alembic keeps the running migration in module globals."""
_URL_HELP = "Use sqlite:///approvals.db or postgresql://user:password@host/database."


class Database:
    """An engine for SQLite or PostgreSQL, whose failures all surface as `LedgerError`."""

    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except sa.exc.ArgumentError:
            raise LedgerError(f"The ledger's address is not a database URL. {_URL_HELP}") from None
        self.name = parsed.set(query={}).render_as_string()
        """The URL without its password."""
        self._pid = os.getpid()
        backend = parsed.get_backend_name()
        if backend == "sqlite":
            self.engine = self._sqlite(parsed)
        elif backend in ("postgresql", "postgres"):
            with needs_extra("postgres"):
                self.engine = sa.create_engine(
                    parsed.set(drivername="postgresql+psycopg"),
                    connect_args={} if "connect_timeout" in parsed.query else {"connect_timeout": _PATIENCE},
                    pool_pre_ping=True,
                    hide_parameters=True,
                )
        else:
            raise LedgerError(f"The ledger cannot use {backend!r}. {_URL_HELP}")
        self._migrate()

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """One transaction."""
        if self._pid != os.getpid():
            # A forked worker must not share its parent's connections.
            self.engine.dispose(close=False)
            self._pid = os.getpid()
        try:
            with self.engine.begin() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            raise self._unreachable(getattr(error, "orig", error)) from error

    def insert_new(self, connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> bool:
        """Insert the row unless its key is taken, and say whether this caller was the one who did."""
        insert = sqlite.insert if self.engine.name == "sqlite" else postgresql.insert
        statement = insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        return connection.execute(statement, row).rowcount == 1

    def _unreachable(self, cause: object) -> LedgerError:
        detail = str(cause).partition("\n")[0]
        return LedgerError(f"The ledger at {self.name} cannot be reached: {detail}. Check its URL and its database.")

    def _sqlite(self, url: sa.URL) -> sa.Engine:
        if url.database in (None, "", ":memory:"):
            # Each connection would get a database of its own, so a file stands in for as long as the ledger lives.
            self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            url = url.set(database=f"{self._folder.name}/ledger.db")
        path = Path(str(url.database)).absolute()
        try:
            # Not `touch` on a file that exists: closing it would drop the locks that SQLite holds in this process.
            path.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            pass
        except OSError as error:
            raise self._unreachable(error) from error
        engine = sa.create_engine(
            url.set(database=str(path)), connect_args={"timeout": _PATIENCE}, hide_parameters=True
        )
        sa.event.listen(engine, "connect", _write_ahead)
        return engine

    def _migrate(self) -> None:
        with self.begin() as connection:
            found = _revision(connection)
        if found == REVISION:
            return
        with needs_extra("ledger"):
            from alembic import command, config, util
        with self.begin() as connection:
            # Processes that start together take turns; the later ones find nothing left to do.
            sqlite_lock, postgres_lock = "BEGIN IMMEDIATE", f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql(sqlite_lock if self.engine.name == "sqlite" else postgres_lock)
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "langgraph_approval.ledger:migrations")
            try:
                with _ALEMBIC:
                    command.upgrade(settings, REVISION)
            except util.CommandError as error:
                raise LedgerError(
                    f"The ledger at {self.name} has schema {found}, which is newer than this release. "
                    "Upgrade langgraph-approval."
                ) from error


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("approval_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM approval_version").scalar()


def _write_ahead(connection: sqlite3.Connection, _: object) -> None:
    """Let readers and a writer work together. SQLite does not wait for the lock that this switch needs."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL").close()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
