"""Python text. Whatever a user wrote enters a module through `literal` or `comment`, and so stays text."""

import re
import subprocess
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from wirework.runtime.request import RequestError

_PIECE = re.compile(r"[^\n]{0,68}(?:\n+|\Z)|[^\n]{1,68} |[^\n]+?(?: |\n+|\Z)")


class Code(str):
    """An expression, which `literal` leaves as it is."""

    __slots__ = ()


def literal(value: Any) -> Code:
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        pieces = [repr(piece) for piece in _PIECE.findall(value) if piece]
        return Code(f"({' '.join(pieces)})" if len(pieces) > 1 else repr(str(value)))
    if isinstance(value, Mapping):
        return Code("{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}")
    if isinstance(value, list | tuple):
        return Code(f"[{', '.join(map(literal, value))}]")
    return Code(repr(value))


def call(function: str, *positional: Any, **named: Any) -> Code:
    """Arguments that are None are left out."""
    given = (f"{name}={literal(value)}" for name, value in named.items() if value is not None)
    return Code(f"{function}({', '.join([*map(literal, positional), *given])})")


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def comment(text: str) -> str:
    lines = textwrap.wrap(printable(text), 86, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def formatted(head: Iterable[str], body: Iterable[str]) -> str:
    """Only the head's imports are sorted, since those further down may rely on their order."""
    imports = _ruff("\n".join(head) + "\n", "check", "--select=I", "--fix-only")
    return _ruff("\n\n\n".join([imports, *body]) + "\n", "format")


def _ruff(source: str, *arguments: str) -> str:
    from ruff import find_ruff_bin  # type: ignore[import-untyped]

    command = [find_ruff_bin(), *arguments, "--isolated", "--no-cache", "--quiet", "-"]
    done = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise RequestError("bad-request", f"The module cannot be formatted. Simplify the nodes' code. {reason}")
    return done.stdout.decode()
