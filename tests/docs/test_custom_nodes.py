"""What docs/custom-nodes.md says is public."""

import dataclasses
import re

import pytest

import wirework
from support.pages import ROOT, blocks
from wirework.sdk.context import Turn
from wirework.sdk.signals import Answer
from wirework.sdk.unit import KnownFields
from wirework.testing import ScriptedModel

PAGE = "docs/custom-nodes.md"
SHOWN = [wirework.Context, wirework.FlowUnit, wirework.PortDefinition, wirework.FieldDefinition, Turn, Answer]


@pytest.mark.parametrize("kind", [*SHOWN, KnownFields, wirework.FieldProblem])
def test_the_page_names_every_member(kind):
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", (ROOT / PAGE).read_text(encoding="utf-8"), re.DOTALL))
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    members = {name for name in (*vars(kind), *fields) if not name.startswith("_") and not hasattr(dict, name)}
    assert members - set(re.findall(r"\w+", code)) == set()


def test_the_provided_function_is_an_agents_tool():
    [block] = [block for block in blocks("python", page=PAGE) if "provide" in block.text]
    names = {}
    exec(block.text, names)
    nodes = [
        {"id": "start", "type": "user_input"},
        {"id": "shop", "type": "agent"},
        {"id": "prices", "type": "prices", "data": {"table": {"tea": 2.5}}},
    ]
    model = ScriptedModel({"tool": "price_of", "args": {"item": "tea"}}, "Done.")
    document = {"nodes": nodes, "edges": ["start -> shop", "prices -> shop"]}
    assert wirework.load(document, nodes=[names["Prices"]], script=model).run("Tea?").reply == "Done."
    assert model.requests[-1]["messages"][-1]["content"] == "2.5"
