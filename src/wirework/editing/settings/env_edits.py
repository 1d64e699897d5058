"""Changing variables in `.env`, and nothing else in it. No message here shows a value."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wirework.editing.settings.saved_text import SavedText
from wirework.runtime.env_file import ENV_FILE, read_env_file
from wirework.runtime.request import RequestError

_NAME = re.compile(r"[\w.-]{1,200}")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_PLAIN = re.compile(r"[A-Za-z0-9_./:+=@,-]+")
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})
_VALUE = re.compile(
    r"""=(?: [^\S\r\n]* (?: '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" ) | [^\r\n]*? (?= [^\S\r\n]+\# | [\r\n] | \Z ) )""",
    re.VERBOSE | re.DOTALL,
)


def open_env(root: Path) -> SavedText:
    """Raises FlowError for a broken file, where an open quote could swallow what is added."""
    if (root / ENV_FILE).is_dir():
        remedy = "Rename it (a virtual environment is usually .venv), or set the variable in the environment."
        raise RequestError("conflict", f"{ENV_FILE} is a folder, so it cannot hold a secret. {remedy}")
    read_env_file(root)
    return SavedText.read(root / ENV_FILE)


def with_variable(env: SavedText, name: str, value: str) -> SavedText:
    if not _NAME.fullmatch(name):
        raise RequestError("bad-request", "A variable's name has only letters, digits and _, as in MY_TOKEN.")
    if not value or _NOT_TEXT.search(value):
        raise RequestError("bad-request", f"The value of {name} is empty, or is not text. Paste it again.")
    assignment = f"={_quoted(value)}"
    if all(key != name for key, _ in _entries(env.text)):
        return env.with_line(name + assignment)
    entries = (
        _VALUE.sub(lambda _: assignment, written, count=1) if key == name else written
        for key, written in _entries(env.text)
    )
    return replace(env, text="".join(entries))


def without_variable(env: SavedText, name: str) -> SavedText:
    entries = (_blank_lines_of(written) if key == name else written for key, written in _entries(env.text))
    return replace(env, text="".join(entries))


def _entries(text: str) -> Iterator[tuple[str | None, str]]:
    """Each name with its text, from the blank lines before it to its line end."""
    from dotenv.parser import parse_stream

    start = 0
    # Files that were joined together keep each one's byte order mark.
    for binding in parse_stream(io.StringIO(re.sub(r"(?<=[\r\n])\ufeff", " ", text), newline="")):
        end = start + len(binding.original.string)
        yield binding.key, text[start:end]
        start = end


def _blank_lines_of(written: str) -> str:
    return written[: len(written) - len(written.lstrip())].rstrip(" \t")


def _quoted(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    # Shells and Docker Compose read .env too, and take only single quotes literally.
    if not re.search(r"['\\\r\n]", value):
        return f"'{value}'"
    return f'"{value.translate(_ESCAPES)}"'
