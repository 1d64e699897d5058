"""What the keys of the stored runs tell."""

from sqlalchemy import select

from wirework.store.schema import runs
from wirework.store.sql_store import SqlStore


def has_admitted(store: SqlStore, flow: str, key_prefix: str) -> bool:
    """Whether the flow has a run whose key begins so. Blocks."""
    matching = select(runs.c.id).where(
        runs.c.flow == flow, runs.c.admission_key.startswith(key_prefix, autoescape=True)
    )
    with store.database.reading() as connection:
        return connection.scalar(matching.limit(1)) is not None
