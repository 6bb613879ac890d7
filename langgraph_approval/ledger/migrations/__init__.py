"""Alembic migrations, which the ledger runs on itself when it opens."""
