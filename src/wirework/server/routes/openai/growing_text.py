"""A run's tokens, for a stream that can only grow."""

from collections.abc import Iterable, Mapping
from typing import Any

BREAK = "\n\n"
WITHDRAWN = f"{BREAK}[The text above was withdrawn.]{BREAK}"


class GrowingText:
    """Each method gives the text to send next.

    After a withdrawal, new text is held for as long as it repeats what the client has. If it repeats all of it, the
    stream goes on as though nothing had happened; if not, it is set off from the old text and sent whole.
    """

    def __init__(self, held_nodes: Iterable[str] = ()) -> None:
        """The tokens of `held_nodes` wait until their node has finished."""
        self._held_nodes = set(held_nodes)
        self._standing: list[tuple[str, str]] = []
        self._sent = 0
        """How many of the standing tokens the client has."""
        self._stale = ""
        """Withdrawn text, with which the client's text ends."""
        self._stale_node = ""
        self._divider = WITHDRAWN

    def take(self, event: Mapping[str, Any]) -> str:
        node = event.get("node", "")
        match event["type"]:
            case "token" if event["reply"]:
                self._standing.append((node, event["text"]))
            case "token_reset":
                self._withdraw(node)
            case "tool_call" if self._stale and f"{node}/".startswith(f"{self._stale_node}/"):
                # What a model says before it calls a tool is no part of the reply, but neither is it untrue.
                self._divider = BREAK
            case "node_finished":
                self._held_nodes.discard(node)
        is_held = not self._standing or self._standing[-1][0] in self._held_nodes
        return "" if is_held else self._release(is_last=False)

    def finish(self, reply: str) -> str:
        """All that the client lacks of the reply."""
        had = _joined(self._standing[: self._sent])
        if not reply.startswith(had):
            return WITHDRAWN + reply
        self._standing[self._sent :] = [("", reply[len(had) :])]
        return self._release(is_last=True)

    def aside(self, text: str) -> str:
        """Text that is no part of the reply."""
        if self._stale:
            return self._divider + text
        return BREAK + text if _joined(self._standing[: self._sent]) else text

    def _withdraw(self, node: str) -> None:
        first = next((index for index, token in enumerate(self._standing) if token[0] == node), len(self._standing))
        if first < self._sent:
            self._stale = _joined(self._standing[first : self._sent]) + self._stale
            self._stale_node, self._divider, self._sent = node, WITHDRAWN, first
        self._standing[first:] = [token for token in self._standing[first:] if token[0] != node]

    def _release(self, is_last: bool) -> str:
        new, stale = _joined(self._standing[self._sent :]), self._stale
        if len(new) < len(stale) and stale.startswith(new) and not is_last:
            return ""
        self._sent, self._stale = len(self._standing), ""
        if new.startswith(stale):
            return new[len(stale) :]
        return self._divider + new.removeprefix(BREAK)


def _joined(tokens: list[tuple[str, str]]) -> str:
    return "".join(text for _, text in tokens)
