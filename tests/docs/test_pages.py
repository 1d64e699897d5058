import re
import runpy
from pathlib import Path

import pytest

import wirework

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_the_node_reference_is_up_to_date():
    page = runpy.run_path(ROOT / "scripts/node_reference.py")["page"]()
    assert (ROOT / "docs/nodes.md").read_text() == page + "\n", "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_flow_in_the_readme_is_valid(tmp_path):
    (tmp_path / "a.flow.yaml").write_text(blocks("README.md", "yaml")[0])
    assert wirework.load(tmp_path / "a.flow.yaml").warnings == []


def test_the_flow_on_the_flows_page_runs(tmp_path):
    (tmp_path / "a.flow.yaml").write_text(blocks("docs/flows.md", "yaml")[0])
    flow = wirework.load(tmp_path / "a.flow.yaml")
    assert (flow.run("HI").reply, flow.run("hi").reply) == ("HI!!!", "hi")


def test_the_python_page_runs(capsys):
    exec(blocks("docs/python.md", "python")[0], {})
    assert capsys.readouterr().out == "HEYHEY"
