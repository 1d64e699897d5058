"""A turn's message, and JSON, from arguments and from standard input."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import Any

from wirework.cli.options import checked_text
from wirework.cli.status import CallError
from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.textfiles import TextError, decode_text, size_text
from wirework.core.values import parse_json

# Reading stops here, as a pipe may never end. The margin is for a byte order mark and a line end.
_MOST = limits.REQUEST_BYTES + 8


def read_message(typed: str | None) -> str:
    if typed != "-":
        return checked_text(typed, "The message") or ""
    raw = _standard_input().read(_MOST + 1)
    if len(raw) > _MOST:
        raise _too_large()
    try:
        # The line end that `echo` or an editor adds is no part of the message.
        return decode_text(raw).removesuffix("\n")
    except TextError:
        raise _not_text() from None


def read_json(typed: str, name: str, example: str) -> Any:
    text = checked_text(typed, name) or ""
    try:
        return parse_json(text.removeprefix("\ufeff"))
    except NodeError as error:
        raise CallError(f"{name}: {error.message}", error.code) from None
    except ValueError as error:
        cause = f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise CallError(f"{name} is not JSON: {cause}. Write it like {example}.") from None


def piped_lines() -> Iterator[str]:
    """Each line as soon as it arrives."""
    raw = _standard_input()
    # One byte tells, as neither mark's first byte occurs in UTF-8; waiting for two could block.
    if raw.peek(1)[:1] in (codecs.BOM_UTF16_LE[:1], codecs.BOM_UTF16_BE[:1]):
        source = io.TextIOWrapper(raw, encoding="utf-16")
    else:
        # Bad bytes are found line by line, so that the good lines before them are still answered.
        source = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape")
    try:
        while line := source.readline(_MOST + 1):
            if len(line.encode("utf-8")) > _MOST:
                raise _too_large()
            yield line.removesuffix("\n")
    except UnicodeError:
        raise _not_text() from None


def _standard_input() -> io.BufferedReader:
    try:
        raw = open(0, "rb", closefd=False)  # noqa: SIM115 - the descriptor is not ours to close
        raw.peek(1)
    except OSError as error:
        raise CallError(f"Standard input cannot be read: {error.strerror}. Pipe text into it.") from None
    return raw


def _not_text() -> CallError:
    return CallError("Standard input is neither UTF-8 nor UTF-16 text. Convert it to UTF-8.")


def _too_large() -> CallError:
    return CallError(f"The message is larger than {size_text(limits.REQUEST_BYTES)}. Send less.", "limit-exceeded")
