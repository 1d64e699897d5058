"""Rows in columns, on standard output."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len

from wirework.cli.terminal import Part, Style, Terminal

_STATUS_STYLES: dict[str, Style] = {
    "completed": "green",
    "failed": "red",
    "skipped": "dim",
    "running": "blue",
    "queued": "blue",
}


def style_of(status: str) -> Style:
    return _STATUS_STYLES.get(status, "yellow")


def widths_of(heads: Sequence[str], rows: Sequence[Sequence[Part]]) -> list[int]:
    """A column with nothing in it has no width."""
    filled = [max((cell_len(_text(row[at])) for row in rows), default=0) for at in range(len(heads))]
    return [width and max(width, len(head)) for head, width in zip(heads, filled, strict=True)]


def room_for_last(out: Terminal, heads: Sequence[str], rows: Sequence[Sequence[Part]]) -> int:
    """The width that is left for the last column, which the rows do not have yet."""
    return out.columns - sum(width + 2 for width in widths_of(heads[:-1], rows) if width)


def show_row(out: Terminal, row: Sequence[Part], widths: Sequence[int], to_right: Collection[int]) -> None:
    parts: list[Part] = []
    for at, (cell, width) in enumerate(zip(row, widths, strict=True)):
        if width:
            room = " " * (width - cell_len(_text(cell)))
            parts += [room, cell, "  "] if at in to_right else [cell, room, "  "]
    while parts and not _text(parts[-1]).strip():
        parts.pop()
    out.show(*parts)


def show_heads(out: Terminal, heads: Sequence[str], widths: Sequence[int], to_right: Collection[int]) -> None:
    show_row(out, [(head, "dim") for head in heads], widths, to_right)


def _text(part: Part) -> str:
    return part if isinstance(part, str) else part[0]
