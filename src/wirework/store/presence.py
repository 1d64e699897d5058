"""Tells whether the process that holds a run is still there."""

import os
from abc import ABC, abstractmethod

WORKER = "worker-"
"""Begins the name of a worker. Temporal alone judges whether one has gone, and then hands its runs to another."""


class Presence(ABC):
    def __init__(self) -> None:
        self.name = os.urandom(8).hex()
        self.dropped: frozenset[tuple[str, int]] = frozenset()
        """By id and fence, the runs that could not be written, and that the database still says we hold."""

    @property
    def is_worker(self) -> bool:
        return self.name.startswith(WORKER)

    def become_worker(self) -> None:
        """Before it holds any run."""
        self.name = WORKER + self.name

    def is_alive(self, holder: str) -> bool:
        return holder == self.name or holder.startswith(WORKER) or self._holds_lock(holder)

    @abstractmethod
    def announce(self) -> None:
        """Call it before the name is written to the database."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _holds_lock(self, holder: str) -> bool: ...
