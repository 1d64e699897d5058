"""A run's status as it is now: one whose holder has gone is interrupted, whatever its row says."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, RowMapping, and_, case, select

from wirework.engine.run_states import unknown_run
from wirework.engine.turn import RunStatus
from wirework.store.database import catch_up
from wirework.store.presence import Presence
from wirework.store.schema import runs


def find_run(
    connection: Connection, presence: Presence, run_id: str, *, lock: bool = False
) -> tuple[RowMapping, RunStatus]:
    run = _row_of(connection, run_id, lock)
    gone = None
    while run["holder"] not in (None, gone) and not presence.is_alive(run["holder"]):
        # It may have finished the run and left since the row was read.
        gone = run["holder"]
        catch_up(connection)
        run = _row_of(connection, run_id, lock)
    if run["holder"] is None or (run["holder"] != gone and (run_id, run["fence"]) not in presence.dropped):
        return run, run["status"]
    return run, "cancelled" if run["cancel_wanted"] else "interrupted"


def _row_of(connection: Connection, run_id: str, lock: bool) -> RowMapping:
    wanted = select(runs).where(runs.c.id == run_id)
    is_possible = run_id.isascii() and run_id.isalnum()
    run = connection.execute(wanted.with_for_update() if lock else wanted).mappings().first() if is_possible else None
    if run is None:
        raise unknown_run(run_id)
    return run


def gone_holders(connection: Connection, presence: Presence) -> list[str]:
    holders = connection.scalars(select(runs.c.holder).where(runs.c.holder.is_not(None)).distinct())
    gone = [holder for holder in holders.all() if not presence.is_alive(holder)]
    if gone:
        catch_up(connection)
    return gone


def status_column(gone: Collection[str]) -> ColumnElement[str]:
    if not gone:
        return runs.c.status
    is_orphan = runs.c.holder.in_(gone)
    return case((and_(is_orphan, runs.c.cancel_wanted), "cancelled"), (is_orphan, "interrupted"), else_=runs.c.status)
