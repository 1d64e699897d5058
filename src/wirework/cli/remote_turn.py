"""Showing in the terminal a turn that a worker plays."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable

from wirework.cli.cluster import link_of
from wirework.cli.display import TurnDisplay
from wirework.cli.signals import cancel_on_signal
from wirework.cli.terminal import terminal
from wirework.engine.run_states import RunRefused
from wirework.runtime.dispatch import Dispatcher, Handle
from wirework.runtime.result import Result
from wirework.runtime.runs import Runs

_PATIENCE_SECONDS = 5


async def show_remote(
    runs: Runs, hand_over: Callable[[Dispatcher], Awaitable[Handle]], display: TurnDisplay
) -> tuple[Result, list[int]]:
    link = link_of(runs.project)
    assert link is not None
    from wirework.distributed.dispatcher import TemporalDispatcher

    dispatcher, loop, is_stopped = (
        TemporalDispatcher(runs, link, sys.maxsize),
        asyncio.get_running_loop(),
        asyncio.Event(),
    )

    async def cancel_when_stopped(run_id: str) -> None:
        await is_stopped.wait()
        with contextlib.suppress(RunRefused):
            await dispatcher.cancel(run_id)

    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(dispatcher.stop, 0)
        signals = stack.enter_context(cancel_on_signal(lambda: loop.call_soon_threadsafe(is_stopped.set), display.stop))
        handle = await hand_over(dispatcher)
        stack.callback(asyncio.create_task(cancel_when_stopped(handle.run_id)).cancel)
        waiting = f"Run {handle.run_id} is waiting for a worker. Start one with: wirework worker"
        hint = loop.call_later(_PATIENCE_SECONDS, terminal().say, waiting)
        stack.callback(hint.cancel)
        display.start()
        try:
            async for batch in handle.events():
                hint.cancel()
                for event in batch:
                    display.take(event)
        finally:
            display.stop()
        result = await runs.result(handle.run_id)
        display.finish(result)
    return result, signals
