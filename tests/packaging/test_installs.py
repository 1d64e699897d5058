"""Real builds of the files as they are now, each installed in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support import cli
from support.editor import editor_server

ROOT = Path(__file__).parents[2]
UV = str(Path(sys.executable).with_name("uv"))
PRIVATE = ("examples/.env", "examples/.wirework/runs.db")


def call(*command, cwd, succeeds=True, **env):
    done = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def add_private_files(folder):
    """Those that using the examples leaves behind."""
    for name in PRIVATE:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("PRIVATE=1\n")


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    add_private_files(folder)
    return folder


def install(tmp_path, *arguments, **env):
    venv = tmp_path / "venv"
    call(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    call(UV, "pip", "install", "--python", venv, "-c", ROOT / "constraints.txt", *arguments, cwd=tmp_path, **env)
    return venv


def assert_serves_the_editor(venv, source, monkeypatch):
    (package,) = venv.glob("lib/*/site-packages/wirework")
    assert [path.name for path in package.rglob(".*")] == []
    licences = (package / "server/editor/bundle/licenses.md").read_text(encoding="utf-8")
    assert [name for name in ("## react ", "## @xyflow/react ", "SIL Open Font") if name not in licences] == []
    examples = {path.name.removesuffix(".flow.yaml") for path in source.glob("examples/*.flow.yaml")}
    shutil.rmtree(source)

    monkeypatch.setattr(cli, "WIREWORK", str(venv / "bin/wirework"))
    (folder := venv.with_name("project")).mkdir()
    with cli.Scratch(folder) as scratch:
        scratch.env["PATH"] = str(venv / "bin")
        with editor_server(scratch) as server:
            assets = re.findall(r'"(/assets/[^"]+)"', server.stranger.get("/").text)
            assert {Path(asset).suffix for asset in assets} >= {".js", ".css"}
            assert {server.stranger.get(asset).status_code for asset in assets} == {200}
            project = server.client.get("/api/editor/project").json()
            assert [flow["name"] for flow in project["flows"]] == ["assistant"]
            assert {example["name"] for example in project["examples"]} == examples


def test_the_sdists_files_installed_from_a_git_url_serve_the_editor(tmp_path, source, monkeypatch):
    """One build for both ways in, since it takes a minute."""
    call(UV, "build", "--sdist", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=source)
    with tarfile.open(*tmp_path.glob("dist/*.tar.gz")) as archive:
        assert [name for name in archive.getnames() if name.endswith(PRIVATE)] == []
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = tmp_path.glob("unpacked/*")
    add_private_files(unpacked)
    settings = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "--force", "."), ("commit", "--no-verify", "--message", "Everything")):
        call("git", *settings, *arguments, cwd=unpacked)
    venv = install(tmp_path, f"git+{unpacked.as_uri()}")
    shutil.rmtree(unpacked)
    assert list(venv.glob("lib/*/site-packages/wirework/editing/examples_data/handbook/leave.md")) != []
    assert_serves_the_editor(venv, source, monkeypatch)


def test_without_node_a_wheel_is_refused_and_an_editable_install_says_what_to_build(tmp_path, source, monkeypatch):
    said = call(UV, "build", "--wheel", "--python", sys.executable, cwd=source, succeeds=False, PATH="")
    assert "Install Node.js" in said and "Traceback" not in said

    venv = install(tmp_path, "--editable", source, PATH="")
    monkeypatch.setattr(cli, "WIREWORK", str(venv / "bin/wirework"))
    (tmp_path / "project").mkdir()
    with cli.Scratch(tmp_path / "project") as scratch, editor_server(scratch) as server:
        server.expect('run "make editor"')
        answer = server.stranger.get("/")
        assert (answer.status_code, "make editor" in answer.text) == (503, True)
