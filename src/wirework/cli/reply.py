"""A reply that appears on a terminal as it is written."""

from wirework.cli.terminal import Terminal


class StreamedReply:
    """Keeps what the screen shows true to the reply, though tokens can be withdrawn and other lines come between."""

    def __init__(self, out: Terminal) -> None:
        self._out = out
        self._tokens: list[tuple[str, str]] = []
        self._mid_line = False
        self._broke_line = False

    def add(self, node: str, text: str) -> None:
        self._tokens.append((node, text))
        self._write(text)

    def has_text_of(self, node: str) -> bool:
        return any(author == node for author, _ in self._tokens)

    def withdraw(self, node: str) -> None:
        self._start_again([(author, text) for author, text in self._tokens if author != node])

    def end_line(self) -> None:
        """Free the line for other output. If the reply goes on with a line break, this was it."""
        if self._mid_line:
            self._out.answer("\n")
            self._mid_line, self._broke_line = False, True

    def finish(self, reply: str) -> None:
        shown = "".join(text for _, text in self._tokens)
        if reply.startswith(shown):
            self._write(reply[len(shown) :])
        else:
            self._start_again([("", reply)])
        self.end_line()

    def _start_again(self, tokens: list[tuple[str, str]]) -> None:
        # Erasing is not possible once text has scrolled away, so it is marked.
        self.end_line()
        self._out.say(("(the text above was withdrawn)", "dim"))
        self._tokens, self._broke_line = tokens, False
        self._write("".join(text for _, text in tokens))

    def _write(self, text: str) -> None:
        if text and self._broke_line:
            text, self._broke_line = text.removeprefix("\n"), False
        if text:
            self._out.answer(text)
            self._mid_line = not text.endswith("\n")
