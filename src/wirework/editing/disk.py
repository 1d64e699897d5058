"""Writing a user's file so that it is whole at every moment, and still in the form that they gave it."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from wirework.core.textfiles import encoding_of
from wirework.editing.patching.line_ends import with_line_ends_of
from wirework.runtime.request import RequestError

_MARK = "\ufeff"
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room on the disk"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Make it and its folder writable"),
}


class ChangedMeanwhile(Exception):
    """Another program wrote or deleted the file while its replacement was being made."""


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn the system's refusal into one that begins with `failure` and names the remedy."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the file and its folder")
        raise RequestError("file-error", f"{failure}. {error.strerror or error}. {remedy}, and try again.") from None


def encoded_like(text: str, earlier: bytes) -> bytes:
    """`text` with the encoding, byte order mark and line ends of `earlier`."""
    encoding = encoding_of(earlier)
    written = earlier.decode(encoding)
    mark = _MARK if written.startswith(_MARK) else ""
    return (mark + with_line_ends_of(written.lstrip(_MARK), text)).encode(encoding)


def replace_file(path: Path, content: bytes, expected: bytes) -> None:
    """`path` is no link. Raises OSError, or ChangedMeanwhile if it does not hold `expected`."""
    try:
        status = path.stat()
        # Renaming over a file asks only its folder for permission.
        if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only")
        with _staged(path, content, status) as staged:
            if path.read_bytes() != expected:
                raise ChangedMeanwhile
            staged.replace(path)
    except FileNotFoundError:
        raise ChangedMeanwhile from None


def create_file(path: Path, content: bytes) -> None:
    """Raises OSError, also if there is anything at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _staged(path, content, None) as staged:
        move_file(staged, path)


def move_file(source: Path, target: Path) -> None:
    check_move(source, target)
    source.rename(target)


def check_move(source: Path, target: Path) -> None:
    # Where case does not count, a new spelling of the name finds the file itself.
    if os.path.lexists(target) and not os.path.samestat(source.lstat(), target.lstat()):
        raise FileExistsError(errno.EEXIST, f'"{target.name}" is already there')


@contextlib.contextmanager
def _staged(path: Path, content: bytes, like: os.stat_result | None) -> Iterator[Path]:
    staged = path.with_name(f".wirework-{secrets.token_hex(8)}.tmp")
    try:
        with staged.open("xb") as file:
            if like is not None:
                _take_after(staged, like)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _take_after(path: Path, like: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # Only root may give a file away, but anybody may keep its group.
        for owner in ((-1, like.st_gid), (like.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, *owner)
    # Some disks give every file one mode, and refuse to be told it.
    if path.stat().st_mode != like.st_mode:
        path.chmod(stat.S_IMODE(like.st_mode))


def _sync_folder(folder: Path) -> None:
    # Windows and some network disks cannot. The file is in place by now, so that is no failure to save.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
