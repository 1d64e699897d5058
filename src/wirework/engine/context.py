"""The context that a running node gets."""

from wirework.engine.cluster_context import ClusterPart
from wirework.engine.loop_context import LoopPart


class NodeContext(LoopPart, ClusterPart):
    """One object with all the parts, since one is made for each attempt of each node."""

    __slots__ = ()
