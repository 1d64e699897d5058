"""The SQLite index of one path. Each file changes in one transaction, so work that is cut off is not lost."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from wirework.core.folders import reason_of
from wirework.knowledge.job import Job
from wirework.knowledge.passages import passages_of
from wirework.knowledge.reading import Document, Unreadable, parse, read_bytes
from wirework.knowledge.terms import match_expression, terms_of

if TYPE_CHECKING:
    from wirework.knowledge.embedder import Embedder

# Raise it with any change to the tables, or to how text is read, cut, split into terms or embedded.
VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE files (name TEXT PRIMARY KEY, stamp TEXT, digest TEXT, problem TEXT);
CREATE TABLE passages (id INTEGER PRIMARY KEY, file TEXT, page INTEGER, section TEXT, text TEXT, vector BLOB);
CREATE INDEX passages_by_file ON passages (file);
CREATE INDEX passages_to_embed ON passages (id) WHERE vector IS NULL;
CREATE VIRTUAL TABLE words USING fts5 (title, body, tokenize = 'porter ascii');
PRAGMA user_version = {VERSION};
COMMIT;
"""
_CLOCK_TICK = 2
"""Seconds within which a file system may give two writes the same time."""


class Index:
    def __init__(self, connection: sqlite3.Connection, job: Job) -> None:
        self._db, self._job = connection, job
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_mode = WAL")
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(_SCHEMA)
        elif connection.execute("PRAGMA user_version").fetchone()[0] != VERSION:
            raise sqlite3.DatabaseError("it is of another version")

    def update(self, files: dict[str, Path]) -> dict[str, str]:
        """Bring it in line with the files, and give what could not be read, and why."""
        stamps = dict(self._db.execute("SELECT name, stamp FROM files"))
        gone = stamps.keys() - files.keys()
        with self._db:
            for name in gone:
                self._drop(name)
        changed = {
            name: stamp for name, file in files.items() if not (stamp := _stamp(file)) or stamp != stamps.get(name)
        }
        read = 0
        for done, (name, stamp) in enumerate(changed.items()):
            self._job.progress("Indexing documents", done, len(changed))
            with self._db:
                read += self._refresh(name, files[name], stamp)
        if changed:
            self._job.progress("Indexing documents", len(changed), len(changed))
        if read or gone:
            self._job.notes.append(f"Updated the index: {read} new or changed, {len(gone)} removed.")
        return dict(self._db.execute("SELECT name, problem FROM files WHERE problem IS NOT NULL"))

    def _refresh(self, name: str, file: Path, stamp: str | None) -> bool:
        """Whether the file had new text."""
        digest = None
        try:
            raw = read_bytes(name, file)
            digest = hashlib.sha256(raw).hexdigest()
            if self._db.execute("UPDATE files SET stamp=? WHERE name=? AND digest=?", (stamp, name, digest)).rowcount:
                return False
            document = parse(name, raw, self._job)
        except Unreadable as error:
            document = Document([], problem=str(error))
        except OSError as error:  # It may pass, so the file is tried again next time.
            document, stamp = Document([], problem=reason_of(error)), None
        self._drop(name)
        self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", (name, stamp, digest, document.problem))
        for passage in passages_of(document):
            self._job.check()
            row = self._db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, NULL)", (name, *passage)).lastrowid
            texts = f"{PurePosixPath(name).stem} {passage.section}", passage.text
            terms = [" ".join(terms_of(text)) for text in texts]
            self._db.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", (row, *terms))
        return bool(document.pages)

    def _drop(self, name: str) -> None:
        self._db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE file = ?)", (name,))
        self._db.execute("DELETE FROM passages WHERE file = ?", (name,))
        self._db.execute("DELETE FROM files WHERE name = ?", (name,))

    def is_empty(self) -> bool:
        return not self._db.execute("SELECT 1 FROM passages").fetchone()

    def embed(self, embedder: "Embedder") -> None:
        waiting = [row for (row,) in self._db.execute("SELECT id FROM passages WHERE vector IS NULL")]
        for done, row in enumerate(waiting, 1):
            passage = self.passage(row)
            vector = embedder.vector(f"{passage['section']}\n{passage['text']}")
            with self._db:
                self._db.execute("UPDATE passages SET vector = ? WHERE id = ?", (vector, row))
            self._job.progress("Embedding passages", done, len(waiting))

    def by_keywords(self, query: str, most: int) -> list[int]:
        if not (expression := match_expression(query)):
            return []
        sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank, rowid LIMIT ?"
        return [row for (row,) in self._db.execute(sql, (expression, most))]

    def vectors(self) -> Iterator[list[tuple[int, bytes]]]:
        cursor = self._db.execute("SELECT id, vector FROM passages WHERE length(vector) > 0")
        while batch := cursor.fetchmany(2000):
            self._job.check()
            yield batch

    def passage(self, row: int) -> dict[str, Any]:
        found = self._db.execute("SELECT file, page, section, text FROM passages WHERE id = ?", (row,)).fetchone()
        if found is None:
            raise sqlite3.DatabaseError("a passage is missing")
        return dict(zip(("file", "page", "section", "text"), found, strict=True))


def _stamp(file: Path) -> str | None:
    """It changes whenever the file does. None, where only the content can tell."""
    try:
        status = file.stat()
    except OSError:
        return None
    if abs(time.time() - max(status.st_mtime, status.st_ctime)) < _CLOCK_TICK:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
