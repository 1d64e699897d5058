"""The order of a session's turns."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from wirework.store.database import lock
from wirework.store.schema import runs

_LAST_TICKET = select(func.max(runs.c.ticket)).where(runs.c.session_key == bindparam("key"))


def give_tickets(connection: Connection, made: Sequence[dict[str, Any]]) -> None:
    """Put each run that has a session at the back of that session's line."""
    last: dict[str, int] = {}
    lock(connection, (row["session_key"] for row in made if row["session_key"] is not None))
    for row in made:
        if (key := row["session_key"]) is not None:
            row["ticket"] = last[key] = (last.get(key) or connection.scalar(_LAST_TICKET, {"key": key}) or 0) + 1
