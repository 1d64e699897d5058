"""Giving a piece of code's global names other names."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from wirework.export.scopes import global_mentions

_Edit = tuple[int, int, int, str]
"""A line, from 1, the first and last byte in it, and what goes there."""


def renamed(source: str, names: Mapping[str, str]) -> str:
    tree, lines = ast.parse(source), source.encode().split(b"\n")
    edits = {_rename(node, name, names[name], lines) for name, node in list(global_mentions(tree)) if name in names}
    for quoted in _quoted_types(tree):
        written = re.sub(r"(?<![\w.])\w+", lambda word: names.get(word[0], word[0]), quoted.value)
        if written != quoted.value:
            quoted.value = written
            edits.add((quoted.lineno, quoted.col_offset, quoted.end_col_offset, repr(written)))
    for line, start, end, text in sorted(filter(None, edits), reverse=True):
        lines[line - 1] = lines[line - 1][:start] + text.encode() + lines[line - 1][end:]
    # Editing the text keeps its comments, but places inside f-strings are not exact, so the tree has the last word.
    exact = ast.unparse(tree)
    with contextlib.suppress(SyntaxError, ValueError):
        if ast.unparse(ast.parse(edited := b"\n".join(lines).decode())) == exact:
            return edited
    return exact


def _rename(node: Any, old: str, new: str, lines: list[bytes]) -> _Edit | None:
    if isinstance(node, ast.alias):
        # `import a.b` binds `a`, which takes two imports to say under another name.
        node.name += f" as {new}, {old}" if "." in node.name and not node.asname else ""
        node.asname = new
        return node.lineno, node.col_offset, node.end_col_offset or 0, ast.unparse(node)
    if isinstance(node, ast.Global):
        node.names = [new if name == old else name for name in node.names]
    else:
        setattr(node, "id" if isinstance(node, ast.Name) else "name", new)
    found = re.compile(rb"(?<!\w)%b(?!\w)" % old.encode()).search(lines[node.lineno - 1], node.col_offset)
    return (node.lineno, *found.span(), new) if found else None


def _quoted_types(tree: ast.AST) -> Iterator[Any]:
    pending = [getattr(node, key, None) for node in ast.walk(tree) for key in ("annotation", "returns")]
    while pending:
        match pending.pop():
            case ast.Constant(value=str()) as quoted:
                yield quoted
            case ast.Subscript(value=kind, slice=ast.Tuple(elts=items)) if ast.unparse(kind).endswith("Annotated"):
                pending += items[:1]
            case ast.Subscript(value=kind, slice=inner) if not ast.unparse(kind).endswith("Literal"):
                pending.append(inner)
            case ast.Tuple() | ast.List() | ast.BinOp() as several:
                pending += ast.iter_child_nodes(several)
