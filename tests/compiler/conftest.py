import pytest


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty project with no model, as the current folder."""
    root = tmp_path / "project"
    root.mkdir()
    (root / "wirework.toml").touch()
    monkeypatch.chdir(root)
    monkeypatch.delenv("WIREWORK_MODEL", raising=False)
    return root
