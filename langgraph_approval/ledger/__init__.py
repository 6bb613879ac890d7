"""The durable record: requests, decisions, execution claims and audit events."""
