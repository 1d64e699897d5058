"""The text of a project's file, or of every file in one of its folders."""

from pathlib import Path
from typing import NamedTuple

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.paths import project_path
from wirework.core.problems import suggest
from wirework.core.textfiles import TextError, read_text, size_text


class Documents(NamedTuple):
    """Both are keyed by the path from the project's folder."""

    texts: dict[str, str]
    left_out: dict[str, str]
    """Why each could not be read."""


def read_documents(root: Path, place: Path, written: str) -> Documents:
    """At least one text, or a `NodeError`. `place` has passed `project_path`."""
    root = root.resolve()
    if not place.exists():
        raise NodeError("bad-path", f'The path "{written}" does not exist in the project.{_near(place)}')
    documents = Documents({}, {})
    room = limits.VALUE_BYTES
    for name, file in _files(root, place, documents.left_out):
        try:
            text = read_text(file, limits.VALUE_BYTES)
        except (OSError, TextError) as error:
            documents.left_out[name] = _reason(error)
            continue
        documents.texts[name] = text
        room -= len(text.encode())
        if room < 0:
            size = size_text(limits.VALUE_BYTES)
            raise NodeError("limit-exceeded", f'"{written}" holds more than {size} of text. Name a part of it.')
    if not documents.texts:
        reasons = " ".join(f"{name}: {reason}" for name, reason in list(documents.left_out.items())[:5])
        raise NodeError("bad-path", f'No text can be read from "{written}". {reasons or "The folder has no files."}')
    return documents


def _files(root: Path, top: Path, left_out: dict[str, str]) -> list[tuple[str, Path]]:
    """Each file's name and real place. A folder is entered once, however many links lead to it."""
    found: list[tuple[str, Path]] = []
    entered: set[Path] = set()
    pending = [top.relative_to(root)]
    while pending:
        relative = pending.pop()
        name = relative.as_posix()
        try:
            real = project_path(root, name)
            if not real.is_dir():
                found.append((name, real))
            elif real not in entered and not (real != top and top.is_relative_to(real)):
                entered.add(real)
                names = sorted((entry.name for entry in real.iterdir() if _is_visible(entry.name)), reverse=True)
                pending += [relative / entry for entry in names]
        except (NodeError, OSError) as error:
            left_out[name] = _reason(error)
    return found


def _is_visible(name: str) -> bool:
    return not name.startswith(".")


def _reason(error: Exception) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) and error.strerror else str(error)


def _near(place: Path) -> str:
    try:
        return suggest(place.name, sorted(entry.name for entry in place.parent.iterdir() if _is_visible(entry.name)))
    except OSError:
        return ""
