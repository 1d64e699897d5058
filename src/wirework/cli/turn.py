"""Running one turn from the terminal."""

import asyncio
from typing import Any, NamedTuple

from wirework.cli.display import TurnDisplay
from wirework.cli.signals import cancel_on_signal
from wirework.cli.status import CallError
from wirework.runtime.flow import Flow
from wirework.runtime.request import RequestError
from wirework.runtime.result import Result


class Ending(NamedTuple):
    result: Result
    signals: list[int]


async def take_turn(flow: Flow, display: TurnDisplay, message: str, **request: Any) -> Ending:
    """Run and show a turn, which Ctrl-C and SIGTERM cancel. Raises CallError for a bad request."""
    loop = asyncio.get_running_loop()
    try:
        events = flow.stream(message, **request)
        with cancel_on_signal(lambda: loop.call_soon_threadsafe(events.cancel), display.stop) as signals:
            display.start()
            try:
                async for event in events:
                    display.take(event)
            finally:
                display.stop()
            result = events.result
            assert result is not None, "a stream that has ended has a result"
            display.finish(result)
    except RequestError as error:
        raise CallError(error.message, error.code) from None
    return Ending(result, signals)
