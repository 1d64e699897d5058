"""A chat: turn after turn, with each pause's questions asked in place."""

import asyncio
import signal
from collections.abc import Mapping
from typing import Any

from wirework.cli import status
from wirework.cli.asking import Dialogue
from wirework.cli.display import TurnDisplay
from wirework.cli.lines import Lines
from wirework.cli.questions import show_questions
from wirework.cli.signals import Terminated
from wirework.cli.status import CallError
from wirework.cli.terminal import Terminal
from wirework.cli.turn import Ending, go_on, take_turn
from wirework.engine.run_states import RunRefused
from wirework.runtime.loading import LoadedFlow
from wirework.runtime.runs import Runs


class Conversation:
    """One event loop serves every turn, so connections and a loaded model are kept."""

    def __init__(self, out: Terminal, runner: asyncio.Runner, runs: Runs, flow: LoadedFlow) -> None:
        self._out = out
        self._runner = runner
        self._runs = runs
        self._flow = flow
        self._lines = Lines(out)

    def hold(self, request: Mapping[str, Any]) -> int:
        """Gives the exit status."""
        lines, runs, flow = self._lines, self._runs, self._flow
        if lines.is_typed:
            title = flow.plan.document.name or flow.name
            self._out.say((title, "bold"), ("  Ctrl-C cancels a turn; Ctrl-D leaves.", "dim"))
        while (message := self._next_message()) is not None:
            first = self._runner.run(take_turn(runs, flow, runs.request(message, **request), self._display()))
            result, signals = self._settle(first)
            if signal.SIGTERM in signals or (signals and not lines.is_typed):
                return status.FAILED
            if result.status == "paused" and lines.has_ended and not lines.is_typed:
                return status.PAUSED
        return status.DONE

    def _next_message(self) -> str | None:
        while not self._lines.has_ended:
            if self._lines.is_typed:
                self._out.say()
            try:
                line = self._lines.read("> ")
            except KeyboardInterrupt as interrupt:
                if isinstance(interrupt, Terminated) or not self._lines.is_typed:
                    raise
                self._out.say(("\nCtrl-D leaves.", "dim"))
            else:
                if line and line.strip():
                    return line
        return None

    def _settle(self, ending: Ending) -> Ending:
        """Ask until the run ends, or all that it waits for has been left for later."""
        run_id, left = ending.result.run_id, set[str]()
        try:
            while not ending.signals and not self._lines.has_ended:
                ask = next((ask for ask in ending.result.pending if ask.id not in left), None)
                if ask is None:
                    break
                left.add(ask.id)
                if (answering := Dialogue(self._out, self._lines, ask).answer()) is not None:
                    ending = self._runner.run(go_on(self._runs, run_id, answering, self._display()))
        except RunRefused as refused:
            # It was answered, cancelled or deleted from somewhere else meanwhile.
            self._out.error(refused.code, refused.message)
            return ending
        except CallError:
            self._show_what_waits(ending)
            raise
        self._show_what_waits(ending)
        return ending

    def _show_what_waits(self, ending: Ending) -> None:
        if ending.result.status == "paused":
            show_questions(self._out.say, self._runs.project.root, ending.result.run_id, ending.result.pending)

    def _display(self) -> TurnDisplay:
        return TurnDisplay(self._out, self._runs.project.root, shows_pause=False)
