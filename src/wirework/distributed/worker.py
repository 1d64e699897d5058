"""A process that plays runs until a signal comes, and then drains."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.worker import Worker

from wirework.distributed.broadcast import Broadcast
from wirework.distributed.link import CALL_TIMEOUT, Link, logger
from wirework.distributed.sender import Sender
from wirework.distributed.turns import Turns
from wirework.distributed.workflows import Line
from wirework.runtime.service import Service

_LAST_WORDS_SECONDS = 3


class WorkerProcess:
    def __init__(self, service: Service, link: Link, most_runs: int, grace_seconds: float) -> None:
        service.store.presence.become_worker()
        self._service = service
        self._link = link
        self._most_runs = most_runs
        self._grace_seconds = grace_seconds
        self._broadcast = Broadcast(link.postgres)
        self._turns = Turns(service, link, self._broadcast)
        self._polling: Worker | None = None

    async def run(self, on_ready: Callable[[], None]) -> None:
        """A second signal does not wait for the runs."""
        loop, signals = asyncio.get_running_loop(), asyncio.Semaphore(0)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, signals.release)
        self._service.store.write_listeners.append(lambda ids: self._tell_written(loop, ids))
        await self._service.start(resume=False)
        chores = self._broadcast.channel.run(), Sender(self._link).run()
        at_work = [*map(asyncio.create_task, chores), asyncio.create_task(self._keep_polling(on_ready))]
        await signals.acquire()

        self._turns.is_draining = True
        logger.info("Stopping. The runs under way have %g s to end, or go to another worker.", self._grace_seconds)
        leaving = asyncio.create_task(self._polling.shutdown() if self._polling else asyncio.sleep(0))
        endings = [asyncio.create_task(self._service.stop(self._grace_seconds)), asyncio.create_task(signals.acquire())]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        await self._service.stop(0)
        await asyncio.wait([leaving], timeout=_LAST_WORDS_SECONDS)
        for task in (*at_work, *endings):
            task.cancel()

    def _tell_written(self, loop: asyncio.AbstractEventLoop, run_ids: list[str]) -> None:
        # A loop that has closed has nobody left to tell.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(self._broadcast.written, run_ids)

    async def _keep_polling(self, on_ready: Callable[[], None]) -> None:
        async def poll() -> None:
            if self._turns.is_draining:
                return
            client = await self._link.client()
            asked = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(asked, timeout=CALL_TIMEOUT)
            self._polling = await self._link.worker(
                self._link.queue,
                [Line],
                [self._turns.play, self._turns.close],
                max_concurrent_activities=self._most_runs,
                # The runs are interrupted before that, and their activities end with them.
                graceful_shutdown_timeout=timedelta(seconds=self._grace_seconds) + CALL_TIMEOUT * 20,
            )
            self._link.outage.end()
            on_ready()
            try:
                await self._polling.run()
            finally:
                self._polling = None

        await self._link.outage.outlast(poll)
