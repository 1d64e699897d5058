"""Connections and transactions, and bringing a database up to date."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from wirework.core.errors import StoreError
from wirework.store import failures
from wirework.store.schema import REVISIONS, VERSION_TABLE

LOCK_WAIT_SECONDS = 10.0

_READ = "BEGIN"
_REVISION = f"SELECT version_num FROM {VERSION_TABLE}"


class Database:
    def __init__(self, url: str) -> None:
        self.file = _sqlite_file(url)
        self.place = str(self.file)
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise failures.explain(error, self.place) from None
        self._refuse_if_unfit()
        self._process = os.getpid()
        self._identity: tuple[int, int] | None = None
        self._was_gone = False
        self._engine = create_engine(
            URL.create("sqlite", database=str(self.file)),
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _prepare_sqlite)
        try:
            self._migrate()
        except StoreError:
            self.close()
            raise
        self._identity = _identity_of(self.file)

    @property
    def is_gone(self) -> bool:
        """What is written to a file that was deleted or replaced is lost without a word."""
        # For good: once the old file is closed, a new one can be given its number.
        if self._identity is not None and self._identity != _identity_of(self.file):
            self._was_gone = True
        return self._was_gone

    def check_process(self) -> None:
        if self._process != os.getpid():
            raise StoreError("A forked process cannot share its parent's store. Load the flow again after the fork.")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """All that is read in it is of one moment."""
        with self._transaction(_READ) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # A transaction that reads before it writes would fail, not wait, if it took the lock only then.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def erase_traces(self) -> None:
        """Deleted rows linger in SQLite's log until it is emptied."""
        with self._transaction(None) as connection:
            is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if is_blocked:
            raise StoreError(
                f"The runs were deleted, but another program is reading {self.place}, so their text is still in its "
                "log. Close that program, and prune again."
            )

    @contextmanager
    def writing_if_free(self, seconds: float) -> Iterator[Connection]:
        """Waits only so long for the lock."""
        with self._transaction(None) as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(seconds * 1000)}").close()
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE").close()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(LOCK_WAIT_SECONDS * 1000)}").close()
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, opening: str | None) -> Iterator[Connection]:
        self.check_process()
        if self.is_gone:
            raise failures.removed(self.place)
        try:
            with self._engine.begin() as connection:
                connection.info["opening"] = opening
                if opening is not None:
                    connection.exec_driver_sql(opening).close()
                yield connection
        except (SQLAlchemyError, sqlite3.Error) as error:
            raise failures.explain(error, self.place) from None

    def _refuse_if_unfit(self) -> None:
        """Look without the right to write, since merely opening and closing a database can change its file."""
        try:
            with closing(sqlite3.connect(f"{self.file.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                found = probe.execute(_REVISION).fetchone()
        except sqlite3.Error as error:
            # Of a database that is missing, empty or busy, the real opening tells.
            if isinstance(failure := failures.explain(error, self.place), failures.Unfit):
                raise failure from None
        else:
            self._check_revision(found and found[0])

    def _migrate(self) -> None:
        with self.reading() as connection:
            if self._is_current(connection):
                return
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            # Another process may have done it while this one waited for the lock.
            if not self._is_current(connection):
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
                command.upgrade(config, REVISIONS[-1])

    def _is_current(self, connection: Connection) -> bool:
        if not inspect(connection).has_table(VERSION_TABLE):
            return False
        revision = connection.scalar(text(_REVISION))
        self._check_revision(revision)
        return bool(revision == REVISIONS[-1])

    def _check_revision(self, revision: str | None) -> None:
        if revision is None:
            raise failures.damaged(self.place)
        if revision not in REVISIONS:
            raise failures.too_new(self.place, revision)


def catch_up(connection: Connection) -> None:
    """Let a reading transaction see what has been committed since it began."""
    if connection.info["opening"] == _READ:
        connection.exec_driver_sql("COMMIT").close()
        connection.exec_driver_sql(_READ).close()


def _identity_of(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def url_of(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/:')}"


def address_of(url: str) -> str:
    """The same for every way to spell one database."""
    return str(_sqlite_file(url))


def _sqlite_file(url: str) -> Path:
    remedy = "Write it as sqlite:///runs.db."
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise StoreError(f"The store's address is no database URL. {remedy}") from None
    if parsed.get_backend_name() != "sqlite":
        raise StoreError(f'The store cannot be a "{parsed.get_backend_name()}" database. {remedy}')
    if parsed.database in (None, "", ":memory:"):
        raise StoreError(f"The store's address names no file. {remedy}")
    return Path(parsed.database).expanduser().resolve()


def _prepare_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    give_up = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this one when several processes make the file at once.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    for setting in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")
