"""Alembic runs this with the connection that holds the ledger's migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="approval_version")
context.run_migrations()
