"""The programs that scripts/install_programs.sh installs. Without one its tests are skipped, which in CI fails them."""

import os
import shutil

import pytest


def require_chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    if not any(name and shutil.which(name) for name in names):
        pytest.skip("Chromium is not installed. Install it, or set CHROMIUM to its path.")
