"""A worker's activities: one attempt at one turn."""

import asyncio
import functools

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wirework.core.errors import StoreError
from wirework.core.problems import FlowError
from wirework.distributed.broadcast import Broadcast
from wirework.distributed.link import Link, logger
from wirework.distributed.workflows import CLOSE, PLAY, Turn
from wirework.engine.run_states import RunRefused
from wirework.runtime.service import Service
from wirework.store.dispatches import MOST_TAKEOVERS, GivenUp, Outranked

_HEARTBEAT_SECONDS = 1


class Turns:
    def __init__(self, service: Service, link: Link, broadcast: Broadcast) -> None:
        self.is_draining = False
        self._service = service
        self._dispatches = link.dispatches
        self._broadcast = broadcast

    @activity.defn(name=PLAY)
    async def play(self, turn: Turn) -> Turn | None:
        """It gives the turn that its session must play first, if there is one."""
        attempt = asyncio.create_task(self._attempt(turn, activity.info().attempt))
        while not attempt.done():
            try:
                await asyncio.wait([attempt], timeout=_HEARTBEAT_SECONDS)
                activity.heartbeat()
            except asyncio.CancelledError:
                # If Temporal has only lost touch, the turn goes on until the journal refuses it.
                details, active = activity.cancellation_details(), self._service.runs.active.get(turn.run_id)
                if details is None or (self.is_draining and not details.cancel_requested):
                    raise
                if details.cancel_requested and active is not None:
                    active.cancel()
        if isinstance(ending := attempt.result(), str):
            raise ApplicationError(ending, category=ApplicationErrorCategory.BENIGN)
        return ending

    @activity.defn(name=CLOSE)
    async def close(self, turn: Turn) -> None:
        await self._dispatches.close(turn.run_id, turn.dispatch)

    async def _attempt(self, turn: Turn, attempt: int) -> Turn | str | None:
        """A text says why Temporal should try again, in words that quote nothing of the run."""
        try:
            return await self._play(turn, attempt)
        except Outranked:
            return "A later attempt has the run."
        except GivenUp:
            remedy = f"Look in the workers' logs for why, and then: wirework resume {turn.run_id}"
            _say_once(turn, f"was cut off again after {MOST_TAKEOVERS} takeovers, and is interrupted. {remedy}")
            return None
        except StoreError as error:
            _say_once(turn, f"cannot go on here for now. {error}")
            return "The worker cannot use the store. See its log."
        except (FlowError, RunRefused) as error:
            _say_once(turn, f"is left for another worker. This one lacks what it needs, or is too old: {error}")
            return "The worker cannot run this flow. See its log."

    async def _play(self, turn: Turn, attempt: int) -> Turn | str | None:
        runs = self._service.runs
        if (earlier := runs.active.get(turn.run_id)) is not None:
            await asyncio.wait([earlier.task])
        if (first := await self._dispatches.next_in_line(turn.run_id, turn.dispatch)) is None:
            return None
        if first.run_id != turn.run_id:
            return Turn(first.run_id, first.number)
        plan, secrets = await runs.prepare(turn.run_id, self._service.library.valid())
        if self.is_draining:
            return "The worker is stopping."
        held = await self._dispatches.claim(turn.run_id, turn.dispatch, attempt, secrets)
        if held is None:
            return None
        active = runs.play(plan, held, secrets)
        self._broadcast.add(active, held.fence)
        if (await active.task).status != "interrupted":
            return None
        if self.is_draining:
            await self._dispatches.excuse(turn.run_id, held.fence)
        return "The worker stopped."


@functools.lru_cache(maxsize=1024)
def _say_once(turn: Turn, what: str) -> None:
    logger.error("Run %s %s", turn.run_id, what, extra={"run_id": turn.run_id})
