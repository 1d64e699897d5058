import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("source", ["def test_it(): pytest.skip('no kettle')", "pytest.importorskip('kettle')"])
@pytest.mark.parametrize("in_ci", [True, False])
def test_a_skip_is_named_and_fails_only_in_ci(tmp_path, source, in_ci):
    (tmp_path / "test_sample.py").write_text(f"import pytest\n{source}\n")
    (tmp_path / "test_other.py").write_text("def test_other(): pass\n")
    env = os.environ | {"CI": str(in_ci).lower(), "PYTHONPATH": str(Path(__file__).parent)}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [sys.executable, "-m", "pytest", "-p", "support.no_skips"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode != 0) == in_ci and "kettle" in done.stdout
