"""The ledger as users hold it."""

from typing import Self

from langgraph_approval.extras import needs_extra

with needs_extra("ledger"):
    from langgraph_approval.ledger.audit import Audit
    from langgraph_approval.ledger.claims import Claims
    from langgraph_approval.ledger.database import Database
    from langgraph_approval.ledger.outbox import Outbox
    from langgraph_approval.ledger.requests import Requests
    from langgraph_approval.ledger.wakes import Wakes


class Ledger:
    """The durable record, in SQLite (`sqlite:///approvals.db`) or PostgreSQL (`postgresql://...`).

    It connects and creates its tables at once, so a wrong address fails here and not in the middle of a run.
    Its methods block: from async code, call them through `asyncio.to_thread`.
    """

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.audit = Audit(self.database)
        self.claims = Claims(self.database)
        self.outbox = Outbox(self.database)
        self.requests = Requests(self.database)
        self.wakes = Wakes(self.database)

    def close(self) -> None:
        """Write the events that still wait, and close the connections."""
        try:
            self.audit.backlog.flush()
        finally:
            self.database.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Ledger({self.database.name!r})"
