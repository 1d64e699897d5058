"""Runs the migrations in the transaction that `store.database` has opened."""

from alembic import context

from wirework.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
