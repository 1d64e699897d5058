"""A flow's file, as it was at one moment."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.paths import project_path
from wirework.core.problems import Problem
from wirework.core.reading import parse_document
from wirework.core.reading.documents import Reading
from wirework.core.textfiles import TextError, decode_text, read_bytes
from wirework.runtime.request import RequestError


@dataclass(frozen=True, slots=True)
class FlowFile:
    file: str
    """Its path in the project."""
    raw: bytes
    fault: Problem | None = None
    """Why there are no bytes to show."""

    @classmethod
    def at(cls, root: Path, path: Path) -> "FlowFile":
        file = path.relative_to(root).as_posix()
        try:
            return cls(file, read_bytes(project_path(root, file), limits.FILE_BYTES))
        except NodeError as error:
            return cls(file, b"", Problem(error.code, error.message, file=file))
        except OSError as error:
            return cls(file, b"", Problem("bad-file", f"The file cannot be read. {error.strerror}.", file=file))

    @property
    def revision(self) -> str:
        return hashlib.sha256(self.raw).hexdigest()

    def content(self) -> bytes:
        """Raises `RequestError` if the file could not be read, or may not be."""
        if self.fault is not None:
            raise RequestError("forbidden" if self.fault.code == "bad-path" else "invalid-flow", str(self.fault))
        return self.raw

    def reading(self) -> Reading:
        if self.fault is not None:
            return None, [self.fault]
        try:
            return parse_document(decode_text(self.raw), self.file)
        except TextError as error:
            return None, [Problem("bad-file", str(error), file=self.file, line=error.line)]


def real_place(root: Path, file: str) -> Path:
    """Raises `RequestError` for a path that leaves the project or reaches a dot name."""
    try:
        return project_path(root, file)
    except NodeError as error:
        raise RequestError("forbidden", error.message) from None


def shown_text(raw: bytes) -> str:
    """Bytes in an encoding that we do not read show as replacement characters."""
    try:
        return decode_text(raw)
    except TextError:
        return raw.decode("utf-8", "replace")
