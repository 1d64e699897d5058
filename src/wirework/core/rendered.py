"""Text that remembers which parts the author wrote."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Origin = Literal["author", "secret", "data"]


class Piece(NamedTuple):
    text: str
    origin: Origin
    """`secret` is an expression that reads nothing but secrets; `data` is any other expression, or a wire."""


class RenderedText(str):
    """Lets a node escape what came from expressions, as a URL or HTML needs, and leave the rest alone."""

    pieces: tuple[Piece, ...]

    def __new__(cls, pieces: Iterable[Piece]) -> "RenderedText":
        kept = tuple(pieces)
        text = super().__new__(cls, "".join(piece.text for piece in kept))
        text.pieces = kept
        return text
