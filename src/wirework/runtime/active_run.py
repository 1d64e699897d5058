"""A run that this process is playing."""

import asyncio
from typing import Any

from wirework.compiler.plan import Plan
from wirework.core.clock import iso_time
from wirework.engine.events import Listener
from wirework.engine.run import Run, RunServices
from wirework.engine.storage import CONVERSATION, HeldRun, RunInfo
from wirework.engine.turn import Outcome, run_turn
from wirework.runtime.result import Result
from wirework.sdk.context import Turn


class ActiveRun:
    """Starts at the event loop's next turn, so a listener that is added at once misses nothing."""

    def __init__(self, plan: Plan, info: RunInfo, held: HeldRun, services: RunServices) -> None:
        self.info = info
        self.services = services
        self._plan = plan
        self._held = held
        self._run = Run(services, held.journal, info.started)
        self._is_cancelled = False
        self._is_in_turn = False
        self.task = asyncio.create_task(self._play())

    @property
    def listeners(self) -> list[Listener]:
        return self._run.listeners

    def cancel(self) -> None:
        if self._is_in_turn and not self._is_cancelled:
            self.task.cancel()
        self._is_cancelled = True

    async def result(self) -> Result:
        """Cancelling the wait cancels the run, and goes on once it has been recorded."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([self.task])
            raise

    async def _play(self) -> Result:
        info, run = self.info, self._run
        outcome = Outcome("cancelled") if self._is_cancelled else await self._take_turn()
        await self._held.finish(outcome, self._memory_of(outcome))
        usage = run.ledger.total_usage()
        result = Result(info.run_id, info.flow, outcome, usage, run.ledger.nodes, self.services.masker)
        run.announce("run_finished", None, {"result": result.to_dict(nodes=False)})
        return result

    async def _take_turn(self) -> Outcome:
        info, request = self.info, self.info.request
        turn = Turn(
            request.message,
            request.data,
            request.session,
            request.user,
            info.run_id,
            iso_time(info.started),
            has_caller_history=request.history is not None,
        )
        self._is_in_turn = True
        try:
            await self._held.wait_for_session()
            self._run.emit("run_started", None, {"flow": info.flow})
            return await run_turn(self._plan, turn, self._run)
        except asyncio.CancelledError:
            return Outcome("cancelled")
        finally:
            self._is_in_turn = False

    def _memory_of(self, outcome: Outcome) -> dict[str, Any]:
        if outcome.status != "completed" or self.info.request.session is None:
            return {}
        said = [{"role": "user", "content": self.info.request.message}, {"role": "assistant", "content": outcome.reply}]
        return {**self._run.ledger.memory, CONVERSATION: said}
