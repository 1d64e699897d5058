"""What a person says in a chat: typed, or piped in."""

import contextlib
import os
from typing import Any

from wirework.cli.inputs import piped_lines
from wirework.cli.options import checked_text
from wirework.cli.status import CallError
from wirework.cli.terminal import Terminal


class Lines:
    def __init__(self, out: Terminal) -> None:
        self.is_typed = os.isatty(0)
        self.has_ended = False
        self._out = out
        self._piped = piped_lines()
        self._put_back: list[str] = []
        self._readline: Any = None
        if self.is_typed:
            # Importing it gives `input` editing and history. Windows has none, and its console edits lines itself.
            with contextlib.suppress(ImportError):
                import readline

                self._readline = readline

    def read(self, prompt: str, draft: str = "") -> str | None:
        """None at the end of the input. On a terminal the line starts as `draft`, and Ctrl-C raises."""
        if self._put_back:
            return self._put_back.pop()
        if self.has_ended:
            return None
        line = self._typed(prompt, draft) if self.is_typed else next(self._piped, None)
        self.has_ended = line is None
        return line

    def put_back(self, line: str) -> None:
        self._put_back.append(line)

    def _typed(self, prompt: str, draft: str) -> str | None:
        if self._readline is not None:
            self._readline.set_startup_hook(lambda: self._readline.insert_text(draft))
        while True:
            try:
                return checked_text(input(prompt), "The line")
            except EOFError:
                self._out.say()
                return None
            except (CallError, UnicodeDecodeError):
                self._out.error("bad-request", "The line is not UTF-8 text. Set the terminal's encoding to UTF-8.")
