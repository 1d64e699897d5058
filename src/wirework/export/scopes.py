"""Where a piece of code binds and uses its global names."""

import ast
from collections.abc import Iterator

from wirework.workers.source import Function

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

Mention = tuple[str, ast.AST]


def global_mentions(tree: ast.Module) -> Iterator[Mention]:
    return _mentions(list(tree.body), frozenset(), frozenset())


def is_binding(node: ast.AST) -> bool:
    return not isinstance(node, ast.Global) and not isinstance(getattr(node, "ctx", None), ast.Load)


def _mentions(body: list[ast.AST], local: frozenset[str], enclosing: frozenset[str]) -> Iterator[Mention]:
    """`enclosing` is what a nested scope sees, which leaves out a class's own names."""
    for node in _own_nodes(body):
        yield from ((name, node) for name in _names(node) if name not in local)
        if inner := _inner(node):
            nodes = list(_own_nodes(inner))
            declared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
            bound = {name for each in nodes if is_binding(each) for name in _names(each)} | _parameters(node)
            if isinstance(node, ast.ClassDef):
                yield from _in_class(inner, bound - declared, enclosing)
            else:
                seen = (enclosing | bound) - declared
                yield from _mentions(inner, seen, seen)


def _in_class(body: list[ast.AST], own: set[str], enclosing: frozenset[str]) -> Iterator[Mention]:
    """Until a class has bound a name, it reads the global one, as in `limit: int = limit`."""
    local = enclosing - own
    for statement in body:
        bindings = {node for node in _own_nodes([statement]) if is_binding(node) and own.intersection(_names(node))}
        yield from ((name, at) for name, at in _mentions([statement], local, enclosing) if at not in bindings)
        if not isinstance(statement, ast.AnnAssign) or statement.value:
            local |= {name for node in bindings for name in _names(node)}


def _own_nodes(body: list[ast.AST]) -> Iterator[ast.AST]:
    """All that belongs to one scope, in the order written."""
    pending = body[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, _COMPREHENSIONS):
            pending.append(node.generators[0].iter)
        else:
            inner = set(_inner(node))
            pending += [child for child in ast.iter_child_nodes(node) if child not in inner][::-1]


def _inner(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, Function | ast.ClassDef | ast.Lambda):
        return [node.body] if isinstance(node, ast.Lambda) else list(node.body)
    if isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        return [first.target, *first.ifs, *(child for child in ast.iter_child_nodes(node) if child is not first)]
    return []


def _parameters(node: ast.AST) -> set[str]:
    if not isinstance(node, Function | ast.Lambda):
        return set()
    return {child.arg for child in ast.iter_child_nodes(node.args) if isinstance(child, ast.arg)}


def _names(node: ast.AST) -> list[str]:
    match node:
        case ast.Name():
            return [node.id]
        case ast.alias():
            return [node.asname or node.name.partition(".")[0]]
        case ast.Global():
            return list(node.names)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler() | ast.MatchAs():
            return [node.name] if node.name else []
    return []
