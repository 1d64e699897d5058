"""Where each value stands in its file, kept as a tree and offered as tables by path.

Real tables would hold a path for every value, again for each alias, and few are ever looked up.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from wirework.core.document import Source, ValuePath

Place = tuple[int, Any]
"""A line, and by the kind of value: a dict or list of places, a spelling, a block's first line, or None."""

T = TypeVar("T")


class _Table(Mapping[ValuePath, T]):
    def __init__(self, root: Place, pick: Callable[[Place], T | None]) -> None:
        self._root = root
        self._pick = pick

    def __getitem__(self, path: ValuePath) -> T:
        place = self._root
        for step in path:
            inner = place[1]
            if not isinstance(inner, dict) and not (
                isinstance(inner, list) and isinstance(step, int) and 0 <= step < len(inner)
            ):
                raise KeyError(path)
            place = place[1][step]
        if (found := self._pick(place)) is None:
            raise KeyError(path)
        return found

    def __iter__(self) -> Iterator[ValuePath]:
        return self._paths((), self._root)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _paths(self, path: ValuePath, place: Place) -> Iterator[ValuePath]:
        if self._pick(place) is not None:
            yield path
        inner = place[1]
        if isinstance(inner, dict | list):
            for step, child in inner.items() if isinstance(inner, dict) else enumerate(inner):
                yield from self._paths((*path, step), child)


def _line(place: Place) -> int:
    return place[0]


def _block(place: Place) -> int | None:
    return place[1] if isinstance(place[1], int) else None


def _spelling(place: Place) -> str | None:
    return place[1] if isinstance(place[1], str) else None


def source_of(file: str | None, root: Place) -> Source:
    return Source(file, lines=_Table(root, _line), blocks=_Table(root, _block), spellings=_Table(root, _spelling))
