"""What a flow test gives a run in place of the world."""

from typing import Protocol

from wirework.compiler.plan import NodePlan
from wirework.sdk.context import Context, Turn
from wirework.sdk.outside import Outside


class World(Protocol):
    def turn(self, turn: Turn) -> Turn:
        """The turn as nodes see it, with a time and an id that can be replayed."""

    def node(self, node: NodePlan, path: str) -> NodePlan:
        """The node, or one that gives fixed outputs in its place."""

    def at(self, context: Context, path: str, key: str, deadline: float | None) -> Outside:
        """`key` is what the node's steps are named below."""
