"""Sends tokens on: masked on their way out, and journalled as one event for each stretch of a node's text."""

import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wirework.core.masking import StreamMasker
from wirework.engine.events import Event

if TYPE_CHECKING:
    from wirework.engine.run import Run


@dataclass(slots=True)
class _Stretch:
    reply: bool
    masker: StreamMasker
    events: list[tuple[Event, str]] = field(default_factory=list)


class TokenOutlet:
    def __init__(self, run: "Run") -> None:
        # Without a cycle, a run's values are freed the moment it ends.
        self._run: Run = weakref.proxy(run)
        self.open: dict[str, _Stretch] = {}

    def send(self, path: str, text: str, reply: bool) -> None:
        stretch = self.open.get(path)
        if stretch is None or stretch.reply != reply:
            self.close(path)
            stretch = self.open[path] = _Stretch(reply, self._run.services.masker.stream())
        self._publish(path, stretch, stretch.masker.feed(text))

    def close(self, path: str) -> None:
        stretch = self.open.get(path)
        if stretch is not None:
            self._publish(path, stretch, stretch.masker.flush())
            self._store(path)

    def withdraw(self, path: str) -> None:
        self._store(path)
        if self._run.ledger.streamed.pop(path, None) is not None:
            self._run.emit("token_reset", path)

    def close_all(self) -> None:
        """At an abrupt end, what was held back may be the start of a secret, so it is dropped."""
        for path in list(self.open):
            self._store(path)

    def unstored(self) -> list[Event]:
        """The stretches under way, as they will be journalled."""
        return [_merged(stretch) for stretch in self.open.values() if stretch.events]

    def _publish(self, path: str, stretch: _Stretch, text: str) -> None:
        if text:
            self._run.ledger.streamed[path] = stretch.reply
            stretch.events.append((self._run.announce("token", path, {"text": text, "reply": stretch.reply}), text))

    def _store(self, path: str) -> None:
        stretch = self.open.pop(path, None)
        if stretch is not None and stretch.events:
            self._run.journal.append(_merged(stretch))


def _merged(stretch: _Stretch) -> Event:
    """`cuts` has each token's number and length, so that a reader who lost its connection gets only the rest."""
    last = stretch.events[-1][0]
    cuts = [number for event, text in stretch.events for number in (event.seq, len(text))]
    whole = "".join(text for _, text in stretch.events)
    return Event(last.seq, last.time, "token", last.node, {"text": whole, "reply": stretch.reply, "cuts": cuts})
