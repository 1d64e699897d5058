"""Where indexes are kept. One search at a time holds an index, so it can be replaced safely."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from wirework.core.errors import NodeError
from wirework.core.folders import reason_of
from wirework.knowledge.index import Index
from wirework.knowledge.job import Job

T = TypeVar("T")

FOLDER = ".wirework/knowledge"
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_NOMEM")


def with_index(root: Path, place: Path, job: Job, work: Callable[[Index], T]) -> T:
    name = hashlib.sha256(bytes(place.relative_to(root))).hexdigest()[:16]
    file = root / FOLDER / f"{name}.db"
    lock = FileLock(file.with_suffix(".lock"))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (file.parent.parent / ".gitignore").open("x") as ignored:
            ignored.write("*\n")
        while not _acquired(lock):
            job.progress("Waiting for another process to finish with the index")
    except OSError as error:
        job.notes.append(f"The index is made anew for each search, as {FOLDER} cannot be written: {reason_of(error)}")
        return _use(":memory:", job, work)
    try:
        return _use_or_rebuild(file, job, work)
    except (sqlite3.DatabaseError, OSError) as error:
        remedy = "Check the free disk space and the folder's permissions. The folder is safe to delete."
        raise NodeError("node-failed", f"The index in {FOLDER} cannot be used: {error}. {remedy}") from error
    finally:
        lock.release()


def _acquired(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0.2, poll_interval=0.02)
    except Timeout:
        return False
    return True


def _use_or_rebuild(file: Path, job: Job, work: Callable[[Index], T]) -> T:
    try:
        return _use(file, job, work)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
            raise
        job.notes.append(f"Rebuilding the index: {error}.")
    for ending in ("-wal", "-shm", "-journal", ""):
        Path(f"{file}{ending}").unlink(missing_ok=True)
    return _use(file, job, work)


def _use(file: Path | str, job: Job, work: Callable[[Index], T]) -> T:
    with contextlib.closing(sqlite3.connect(file)) as connection:
        return work(Index(connection, job))
