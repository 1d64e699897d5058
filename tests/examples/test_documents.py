import shutil
from pathlib import Path

import pytest

import wirework
from support.model_flows import model as model

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("embeddings", ["on", "off"])
def test_the_model_gets_the_question_and_the_best_passage_first(model, tmp_path, monkeypatch, embeddings):
    monkeypatch.setenv("WIREWORK_EMBEDDINGS", embeddings)
    shutil.copytree(EXAMPLES / "handbook", tmp_path / "handbook")
    flow = wirework.load(shutil.copy(EXAMPLES / "documents.flow.yaml", tmp_path))
    model.script = lambda ask: "140 euros."
    assert flow.run("How much may a hotel cost?").reply == "140 euros."
    asked = model.asks[0].user.strip()
    assert asked.startswith("Passages:\n[handbook/travel.html, Travel]\n")
    assert "140 euros a night" in asked and asked.endswith("Question: How much may a hotel cost?")
