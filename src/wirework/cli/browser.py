"""Opening a page in the user's browser."""

import os
import subprocess
import sys
import threading


def open_in_browser(url: str) -> None:
    """Returns at once, and does nothing on a machine with no screen. Ctrl-C here does not reach the browser."""
    # Without TERM, `webbrowser` considers no text browser.
    env = {name: value for name, value in os.environ.items() if name != "TERM"}
    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
    opener = subprocess.Popen(command, env=env, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    threading.Thread(target=opener.wait, name="wirework-browser", daemon=True).start()
