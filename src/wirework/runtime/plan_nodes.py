"""Finding a plan's nodes, with those in loops and clusters."""

from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

from wirework.compiler.plan import NodePlan, Plan, Scope

_indexes: WeakKeyDictionary[Plan, Mapping[str, NodePlan]] = WeakKeyDictionary()


def nodes_by_id(plan: Plan) -> Mapping[str, NodePlan]:
    """A node that is a cluster's member and also runs in the flow is there as the latter."""
    if plan not in _indexes:
        nodes = list(scheduled(plan.scope))
        _indexes[plan] = {node.id: node for node in (*members_below(*nodes), *nodes)}
    return _indexes[plan]


def scheduled(scope: Scope) -> Iterator[NodePlan]:
    """Each loop is followed by its body."""
    for node in scope.nodes:
        yield node
        if node.body is not None:
            yield from scheduled(node.body)


def members_below(*roots: NodePlan) -> list[NodePlan]:
    """At any depth, each once."""
    holders, found = list(roots), dict[str, NodePlan]()
    for holder in holders:
        for member in holder.members():
            if member.id not in found:
                found[member.id] = member
                holders.append(member)
    return list(found.values())
