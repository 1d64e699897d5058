import pytest

from wirework.core import types
from wirework.core.errors import NodeError

CHAT = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]


@pytest.mark.parametrize(("spelled", "name"), [("str", "string"), ("bool", "boolean"), ("*", "any"), ("own", "own")])
def test_spellings(spelled, name):
    assert types.canonical(spelled) == name


@pytest.mark.parametrize(
    ("value", "given", "wanted", "got"),
    [
        ("a", "string", "messages", CHAT[:1]),
        (CHAT, "messages", "string", "b"),
        ([], "messages", "string", ""),
        (1, "int", "float", 1.0),
        (2.0, "any", "int", 2),
        (True, "boolean", "string", "true"),
        (None, "json", "string", "null"),
        ({"é": [1, 2]}, "json", "string", '{"é":[1,2]}'),
    ],
)
def test_conversions(value, given, wanted, got):
    assert repr(types.adapt(value, given, [wanted], coerce=True)) == repr(got)


@pytest.mark.parametrize(
    ("value", "wanted", "coerce"),
    [
        ("1", "int", True),
        (True, "int", True),
        (1, "boolean", True),
        (1.5, "int", True),
        (10**400, "float", True),
        ({}, "list", True),
        (None, "dict", True),
        ([1], "messages", True),
        (1, "string", False),
        ("a", "messages", False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_nothing_else_converts(value, wanted, coerce):
    with pytest.raises(NodeError) as raised:
        types.adapt(value, "any", [wanted], coerce)
    assert raised.value.code == "type-mismatch"
    assert f"takes {wanted}" in raised.value.message
