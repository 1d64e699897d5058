"""What Temporal remembers: ids and times, and no user's data.

Histories of these outlive an upgrade, so a change to their order of commands needs `workflow.patched`.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

PLAY, CLOSE, TICK = "wirework-play", "wirework-close", "wirework-tick"
SILENCE = timedelta(seconds=6)
"""After this long without a heartbeat, a worker is taken for dead."""
TASK_TIMEOUT = timedelta(seconds=4)

_SOON = RetryPolicy(timedelta(seconds=0.2), backoff_coefficient=1.5, maximum_interval=timedelta(seconds=3))
_ROUNDS_IN_A_HISTORY = 100


@dataclass(frozen=True)
class Turn:
    run_id: str
    dispatch: int


@workflow.defn(name="wirework-line")
class Line:
    """Plays a session's turns in order, or one run that has no session. It ends when none is waiting."""

    @workflow.init
    def __init__(self, waiting: list[Turn]) -> None:
        self._turns = waiting
        self._playing: workflow.ActivityHandle[Turn | None] | None = None

    @workflow.signal
    def add(self, turns: list[Turn]) -> None:
        self._turns += [turn for turn in turns if turn not in self._turns]

    @workflow.signal
    def cancel(self, turn: Turn) -> None:
        if self._playing is not None and self._turns[0] == turn:
            self._playing.cancel()

    @workflow.run
    async def run(self, waiting: list[Turn]) -> None:
        for _ in range(_ROUNDS_IN_A_HISTORY):
            if not self._turns:
                return
            earlier = await self._play(self._turns[0])
            self._turns = [earlier, *(turn for turn in self._turns if turn != earlier)] if earlier else self._turns[1:]
        workflow.continue_as_new(self._turns)

    async def _play(self, turn: Turn) -> Turn | None:
        """It gives a turn that must be played first, which happens only if Temporal has forgotten that one."""
        earlier = None
        self._playing = workflow.start_activity(
            PLAY,
            turn,
            result_type=Turn | None,  # type: ignore[arg-type]
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=SILENCE,
            retry_policy=_SOON,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        try:
            earlier = await self._playing
        except (ActivityError, asyncio.CancelledError):
            # It was cancelled while its worker was dead, so nobody has recorded that.
            await workflow.execute_activity(CLOSE, turn, start_to_close_timeout=SILENCE * 2, retry_policy=_SOON)
        self._playing = None
        return earlier


@dataclass(frozen=True)
class Look:
    at: float
    wait: float | None
    """Seconds until the next look. None if the project has no schedule."""


@workflow.defn(name="wirework-clock")
class Clock:
    """Wakes one of the servers for each tick. Temporal's own schedules read cron and clock changes differently."""

    @workflow.run
    async def run(self, since: float | None) -> None:
        for _ in range(_ROUNDS_IN_A_HISTORY):
            look: Look = await workflow.execute_activity(
                TICK, since, result_type=Look, start_to_close_timeout=SILENCE * 2, retry_policy=_SOON
            )
            if look.wait is None:
                return
            since = look.at
            await workflow.sleep(look.wait)
        workflow.continue_as_new(since)
