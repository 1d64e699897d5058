"""Puts the events of a run in order, as they come from its journal and live from its worker."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from wirework.engine.events import Event


class Sequence:
    """An attempt numbers its events without gaps, so a gap is an event that is still on its way."""

    def __init__(self, after: int) -> None:
        self.last_seq = after
        self._whole = after
        """Up to here no gap will be filled."""
        self._fence = 0
        self._waiting: dict[int, Event] = {}
        self._live: dict[int, dict[int, Event]] = {}
        """By fence. Only the attempt that holds the run is believed."""

    @property
    def has_gap(self) -> bool:
        return bool(self._waiting or self._live)

    def add_stored(self, events: Iterable[Event], fence: int) -> None:
        self._fence = fence
        new = self._new(events)
        self._waiting |= new
        # What an earlier attempt had not written when the next one began is lost.
        self.mark_whole(max((seq for seq, event in new.items() if event.type == "run_started"), default=0))

    def add_live(self, events: Iterable[Event], fence: int) -> None:
        if fence >= self._fence:
            self._live.setdefault(fence, {}).update(self._new(events))

    def mark_whole(self, seq: int) -> None:
        self._whole = max(self._whole, seq)

    def take(self) -> list[Event]:
        """Those that are next. Tokens of one node that come together are one event."""
        live = self._live.get(self._fence, {})
        ready = []
        for seq in sorted({*self._waiting, *live}):
            if seq > max(self.last_seq, self._whole) + 1:
                break
            told = live.pop(seq, None)
            ready.append(self._waiting.pop(seq, None) or told)
            self.last_seq = seq
        self._live = {fence: events for fence, events in self._live.items() if events and fence >= self._fence}
        return list(_joined(event for event in ready if event is not None and event.type != "run_finished"))

    def _new(self, events: Iterable[Event]) -> dict[int, Event]:
        return {token.seq: token for event in events for token in _apart(event) if token.seq > self.last_seq}


def _apart(event: Event) -> Iterator[Event]:
    """The journal has a stretch of tokens as one event."""
    if not isinstance(event.data, Mapping) or event.type != "token" or "cuts" not in event.data:
        yield event
        return
    start, cuts = 0, event.data["cuts"]
    for seq, length in zip(cuts[::2], cuts[1::2], strict=True):
        yield replace(
            event, seq=seq, data={"text": event.data["text"][start : start + length], "reply": event.data["reply"]}
        )
        start += length


def _joined(events: Iterable[Event]) -> Iterator[Event]:
    def stretch(event: Event) -> object:
        return (event.node, _data(event)["reply"]) if event.type == "token" else event.seq

    for _, group in groupby(events, stretch):
        *earlier, last = group
        text = "".join(_data(event)["text"] for event in (*earlier, last)) if earlier else None
        yield last if text is None else replace(last, data={**_data(last), "text": text})


def _data(event: Event) -> Mapping[str, Any]:
    assert isinstance(event.data, Mapping)
    return event.data
