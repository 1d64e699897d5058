"""A small file that is written back as it was saved: its encoding, byte order mark and permissions."""

import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from wirework.core.textfiles import read_source, unify_line_ends
from wirework.runtime.request import RequestError

_MARK = "\ufeff"
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")


@dataclass(frozen=True, slots=True)
class SavedText:
    path: Path
    text: str = ""
    """With its own line ends."""
    encoding: str = "utf-8"
    mark: str = ""

    @classmethod
    def read(cls, path: Path) -> "SavedText":
        """Empty if there is no file. Raises FlowError."""
        if not path.exists():
            return cls(path)
        meant, raw = read_source(path, path.name), path.read_bytes()
        for encoding in _ENCODINGS:
            whole = raw.decode(encoding, "replace")
            text = whole.lstrip(_MARK)
            if unify_line_ends(text) == meant:
                return cls(path, text, encoding, whole.removesuffix(text))
        raise RequestError("conflict", f"{path.name} changed while it was being read. Try again.")

    @property
    def line_end(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def with_line(self, line: str) -> "SavedText":
        gap = self.line_end if self.text and not self.text.endswith(("\n", "\r")) else ""
        return replace(self, text=f"{self.text}{gap}{line}{self.line_end}")

    def write(self, *, is_private: bool = False) -> None:
        """All at once, and through a link. A new file that `is_private` is for its owner alone."""
        target = self.path.resolve()
        try:
            if target.exists() and not os.access(target, os.W_OK):
                raise PermissionError(0, "It is read-only")
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wirework-") as folder:
                draft = Path(folder, target.name)
                draft.touch(0o600 if is_private else 0o666)
                with draft.open("wb") as file:
                    file.write((self.mark + self.text).encode(self.encoding))
                    file.flush()
                    os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
        except OSError as error:
            remedy = "Check its permissions and the space on the disk."
            raise RequestError("conflict", f"{self.path.name} cannot be written. {error.strerror}. {remedy}") from None
