"""scripts/install_programs.sh, on a path where the installers are stand-ins."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/install_programs.sh"
APT = 'case "$*" in *install*chromium*) ln -s "$HOME/browser" "$HOME/bin/chromium";; esac'


@pytest.fixture
def install(tmp_path):
    def run(stand_ins, program="chromium", **env):
        (tmp_path / "bin").mkdir()
        for name in ("bash", "env", "ln", "mkdir", "true"):
            (tmp_path / "bin" / name).symlink_to(shutil.which(name))
        for name, body in {"../browser": "", "id": "echo 1000", "playwright": "exit 1", **stand_ins}.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        env |= {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "POSTGRESQL_VERSIONS": str(tmp_path)}
        return subprocess.run([SCRIPT, tmp_path, program], env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("stand_ins", "place"),
    [
        ({"id": "echo 0", "apt-get": APT}, "bin"),
        ({"sudo": 'shift; "$@"', "apt-get": APT}, "bin"),
        ({"sudo": "exit 1", "apt-get": APT, "playwright": "", "python": 'echo "$HOME/browser"'}, "programs"),
    ],
    ids=["root", "sudo", "playwright"],
)
def test_a_missing_browser_is_installed_in_the_first_way_that_is_open(install, tmp_path, stand_ins, place):
    done = install(stand_ins, CI="true")
    assert (done.returncode, done.stderr) == (0, "")
    assert list(tmp_path.glob("*/chromium")) == [tmp_path / place / "chromium"]


def test_a_browser_that_is_there_is_left_alone(install):
    done = install({"google-chrome": ""})
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_what_cannot_be_installed_is_named_and_fails_only_in_ci(install, ci, status):
    done = install({}, CI=ci)
    assert (done.returncode, "chromium could not be installed" in done.stderr) == (status, True)


@pytest.mark.parametrize(("package", "program"), [("postgresql", "initdb"), ("temporal", "temporal")])
def test_a_server_comes_from_conda_forge_where_apt_is_closed(install, tmp_path, package, program):
    done = install({"micromamba": f'mkdir -p "$5/bin"; ln -s "$HOME/browser" "$5/bin/{program}"'}, package, CI="true")
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "programs" / program).resolve() == tmp_path / "browser"
