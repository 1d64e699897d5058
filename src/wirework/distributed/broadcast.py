"""What a worker tells the servers of the runs that it plays.

    ["written", run]                      its journal has grown
    ["live", run, fence, events, whole]   events that the journal does not have. If `whole` is a number, the journal and
                                          these have all that is left of the events up to it

A server that has missed something sends [run].
"""

import asyncio
import contextlib
from collections.abc import Iterable

from wirework.core.errors import StoreError
from wirework.distributed.channel import TO_SERVERS, TO_WORKERS, Channel, Message
from wirework.engine.events import Event
from wirework.runtime.active_run import ActiveRun
from wirework.store.postgres import Postgres


class Broadcast:
    def __init__(self, postgres: Postgres) -> None:
        self.channel = Channel(postgres, TO_WORKERS, TO_SERVERS, self._asked)
        self._playing: dict[str, tuple[ActiveRun, int]] = {}
        self._repeating: dict[str, asyncio.Task[None]] = {}

    def add(self, active: ActiveRun, fence: int) -> None:
        run_id = active.info.run_id
        self._playing[run_id] = active, fence

        def hear(event: Event) -> None:
            if event.type in ("token", "progress"):
                self._send(active, fence, [event], None)

        active.listeners.append(hear)
        active.task.add_done_callback(lambda _: self._playing.pop(run_id, None))

    def written(self, run_ids: list[str]) -> None:
        for run_id in run_ids:
            self.channel.send("written", run_id)

    def _asked(self, message: Message) -> None:
        run_id = message[0]
        if run_id in self._playing and run_id not in self._repeating:
            task = self._repeating[run_id] = asyncio.create_task(self._repeat(*self._playing[run_id]))
            task.add_done_callback(lambda _: self._repeating.pop(run_id))

    async def _repeat(self, active: ActiveRun, fence: int) -> None:
        unstored, last_seq = active.unstored_tokens(), active.last_seq
        # The run itself reports that it cannot be written.
        with contextlib.suppress(StoreError):
            await active.commit()
            self._send(active, fence, unstored, last_seq)

    def _send(self, active: ActiveRun, fence: int, events: Iterable[Event], whole: int | None) -> None:
        mask = active.services.masker.mask_value
        listed = [[e.seq, e.time, e.type, e.node, e.data if e.type == "token" else mask(e.data)] for e in events]
        self.channel.send("live", active.info.run_id, fence, listed, whole)
