"""The copies of flows that runs keep. Runs of one version share one."""

from sqlalchemy import Connection, RowMapping, bindparam, delete, insert, select

from wirework.core.masking import Masker
from wirework.engine.storage import FlowCopy, Secrets
from wirework.store.database import lock
from wirework.store.schema import flow_copies, runs
from wirework.store.sealing import Reveal, opened, sealed

_COPIES = "copies"
"""The lock that keeps a flow's copy from being deleted as unused while a run of it is being written."""
_HAS_COPY = select(flow_copies.c.digest).where(flow_copies.c.digest == bindparam("digest"))


def keep_copy(connection: Connection, copy: FlowCopy, secrets: Secrets) -> None:
    def is_missing() -> bool:
        return connection.scalar(_HAS_COPY, {"digest": copy.digest}) is None

    lock(connection, [_COPIES], shared=True)
    if not is_missing():
        return
    lock(connection, [f"copy {copy.digest}"])
    if is_missing():
        # Only what can be looked up again is taken out, or the copy would no longer run.
        variables = {name: value for name, value in secrets.known.items() if " " not in name}
        texts = sealed("copy", [copy.main, list(copy.texts.items())], Masker(variables))
        connection.execute(insert(flow_copies), {"digest": copy.digest} | texts)


def read_copy(connection: Connection, run: RowMapping, reveal: Reveal | None) -> FlowCopy:
    row = connection.execute(select(flow_copies).where(flow_copies.c.digest == run["flow_copy"])).mappings().one()
    main, texts = opened(row, "copy", reveal)
    return FlowCopy(main, dict(texts))


def delete_unused_copies(connection: Connection) -> None:
    lock(connection, [_COPIES])
    connection.execute(delete(flow_copies).where(flow_copies.c.digest.not_in(select(runs.c.flow_copy))))
