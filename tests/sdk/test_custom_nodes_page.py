import re
from pathlib import Path

from support.one_node import document, load_in

PAGE = Path(__file__).parents[2] / "docs/custom-nodes.md"


def test_the_examples_run(tmp_path):
    (tmp_path / "wirework_nodes").mkdir()
    for index, example in enumerate(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)):
        (tmp_path / f"wirework_nodes/example_{index}.py").write_text(example)
    length = {"id": "length", "type": "by_length", "data": {"limit": 3}}
    flow = load_in(tmp_path, document("shout", "start -> length", "length.short -> n", extra=[length], times=2))
    assert flow.run("hi").reply == "HIHI"
    assert flow.run("hello").nodes["n"]["status"] == "skipped"
