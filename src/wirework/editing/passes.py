"""Which pass of its loops stands for a node in an earlier run."""

import re
from collections.abc import Collection, Mapping, Sequence

from wirework.core.messages import StandardMessage
from wirework.engine.partial import Pass, prefix_of
from wirework.engine.records import NodeRecord

Records = Mapping[str, NodeRecord]
ItemPorts = Collection[tuple[str, str]]
"""The inputs, as node and port, whose one wire comes from a loop's item."""


def passes_for(node: str, loops: Sequence[str], records: Records, item_ports: ItemPorts) -> list[Pass] | None:
    """The pass in which the node failed, else the last that ran it, else the last. None if the loops had none."""
    if not loops:
        return []
    within = re.compile("".join(rf"{re.escape(loop)}\[(\d+)\]/" for loop in loops) + "(.+)")
    ranked = []
    for path, record in records.items():
        if found := within.fullmatch(path):
            *indices, rest = found.groups()
            is_it = rest == node
            has_run = is_it and record.status not in ("skipped", "cancelled")
            ranked.append((is_it and record.status == "failed", has_run, [*map(int, indices)]))
    if not ranked:
        return None
    passes: list[Pass] = []
    for loop, index in zip(loops, max(ranked)[2], strict=True):
        prefix = prefix_of([*passes, Pass(loop, index, None)])
        passes.append(Pass(loop, index, _item(loop, prefix, records, item_ports)))
    return passes


def _item(loop: str, prefix: str, records: Records, item_ports: ItemPorts) -> StandardMessage | None:
    """A journal has an item only as the input of a node."""
    arrived = (record.inputs.get(port) for node, port in item_ports if (record := records.get(prefix + node)))
    return next((message for message in arrived if message and message.source_node == loop), None)
