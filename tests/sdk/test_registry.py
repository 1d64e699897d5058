import pytest

from wirework.nodes.builtin import BUILTIN_NODES
from wirework.sdk.ports import UISchema
from wirework.sdk.registry import Registry
from wirework.sdk.unit import FlowUnit


async def run_process(self, inputs, config, context):
    return {}


def unit(**changes):
    members = {"UNIT_ID": "mine", "setup_interface": classmethod(lambda cls: UISchema()), "run_process": run_process}
    return type("Mine", (FlowUnit,), {name: value for name, value in (members | changes).items() if value})


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (unit(UNIT_ID=None), "Mine has no UNIT_ID"),
        (unit(setup_interface=None), "Mine has no setup_interface"),
        (unit(setup_interface=lambda self: UISchema()), "@classmethod"),
        (unit(setup_interface=classmethod(lambda cls: {})), "must return a UISchema"),
        (unit(run_process=None), "Mine has no run_process"),
        (unit(run_process=lambda *args: {}), "Mine.run_process must be async"),
        (unit(__init__=lambda self, size: None), "no arguments"),
        (len, "len is not a node"),
    ],
)
def test_a_bad_declaration_is_named(declared, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Registry({}).add(declared)


def test_a_copy_is_independent():
    original = Registry(BUILTIN_NODES)
    copy = original.copy()
    mine = unit(UNIT_ID="prompt")
    copy.add(mine)
    copy.add(mine)
    assert copy.get("prompt") is mine
    assert [problem.code for problem in copy.problems] == ["shadowed-type"]
    assert not copy.is_builtin(mine)
    assert original.is_builtin(original.get("prompt"))
    assert original.problems == []
    assert original.get("nothing") is None
