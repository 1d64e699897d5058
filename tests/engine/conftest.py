import pytest

from wirework.sdk import retries


@pytest.fixture(autouse=True)
def _empty_project_and_short_backoff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.001)
