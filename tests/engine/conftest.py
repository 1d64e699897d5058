import pytest

from wirework.engine import node_runner


@pytest.fixture(autouse=True)
def _empty_project_and_short_backoff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(node_runner, "FIRST_BACKOFF", 0.001)
