"""The text of a project's file, or of every file in one of its folders."""

from pathlib import Path
from typing import NamedTuple

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.folders import check_exists, files_below, nothing_readable, reason_of
from wirework.core.textfiles import TextError, read_text, size_text


class Documents(NamedTuple):
    """Both are keyed by the path from the project's folder."""

    texts: dict[str, str]
    left_out: dict[str, str]
    """Why each could not be read."""


def read_documents(root: Path, place: Path, written: str) -> Documents:
    """At least one text, or a `NodeError`. `place` has passed `project_path`."""
    root = root.resolve()
    check_exists(place, written)
    documents = Documents({}, {})
    room = limits.VALUE_BYTES
    for name, file in files_below(root, place, documents.left_out):
        try:
            text = read_text(file, limits.VALUE_BYTES)
        except (OSError, TextError) as error:
            documents.left_out[name] = reason_of(error)
            continue
        documents.texts[name] = text
        room -= len(text.encode())
        if room < 0:
            size = size_text(limits.VALUE_BYTES)
            raise NodeError("limit-exceeded", f'"{written}" holds more than {size} of text. Name a part of it.')
    if not documents.texts:
        raise nothing_readable(written, documents.left_out)
    return documents
