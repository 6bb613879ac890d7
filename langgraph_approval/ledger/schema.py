"""The ledger's tables as they stand today. A change here needs a migration. Times are seconds since the epoch."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

REVISION = "0001"

metadata = MetaData()

events = Table(
    "approval_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("agent", Text),
    Column("request_id", Text),
    Column("policies", Text),
    Column("severity", Text),
    Column("requester", Text),
    Column("decided_by", Text),
    Column("decision", Text),
    Column("body", Text, nullable=False),
    Index("approval_events_at", "at", "id"),
    *(
        Index(f"approval_events_{name}", name, "at")
        for name in ("tool", "agent", "request_id", "policies", "requester", "decided_by")
    ),
)

claims = Table(
    "approval_claims",
    metadata,
    Column("key", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
)

requests = Table(
    "approval_requests",
    metadata,
    Column("id", Text, primary_key=True),
    Column("thread_id", Text, nullable=False),
    Column("checkpoint_id", Text, nullable=False),
    Column("owner", Text),
    Column("revision", Integer, nullable=False),
    Column("changed_at", Double, nullable=False),
    # Each of these three is null unless the sweeper has that work to do, so an idle sweep reads only index edges.
    Column("due_at", Double),
    Column("checked_at", Double),
    Column("wake_at", Double),
    Column("wake_attempts", Integer, nullable=False),
    Column("body", Text, nullable=False),
    Column("wake", Text, nullable=False),
    *(Index(f"approval_requests_{name}", name) for name in ("thread_id", "due_at", "checked_at", "wake_at")),
)

# One row for each policy that an open request still waits for.
queue = Table(
    "approval_queue",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("policy", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("owner", Text),
    Column("tool", Text, nullable=False),
    Column("requester", Text),
    Column("rank", Integer, nullable=False),
    Column("opens_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("approval_queue_urgency", "rank", "expires_at", "request_id"),
    Index("approval_queue_role", "role", "rank", "expires_at", "request_id"),
)

# One row for each role that has yet to hear of an open request.
outbox = Table(
    "approval_outbox",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("role", Text, primary_key=True),
    Column("send_at", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("delivered", Text, nullable=False),
    Index("approval_outbox_due", "role", "send_at"),
)

# Whoever is resuming a thread, until when.
leases = Table(
    "approval_leases",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
)

# Every revision of each rule document.
documents = Table(
    "approval_documents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
    Column("changed_by", Text, nullable=False),
    Column("at", Double, nullable=False),
)

# Values that are encrypted before they get here, such as MCP tokens.
sealed = Table(
    "approval_sealed",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)
