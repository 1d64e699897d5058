"""Usage: cluster.py PROJECT [OPTIONS OF serve]

Runs PostgreSQL, a Temporal development server, one server and two workers on loopback, until Ctrl-C.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

from backends import Postgres, Temporal

WORKERS = 2


def main(project: str, *options: str) -> int:
    with contextlib.ExitStack() as stack:
        postgres, temporal = stack.enter_context(Postgres()), stack.enter_context(Temporal())
        settings = {"WIREWORK_STORE": postgres.new_database(), "WIREWORK_TEMPORAL": temporal.address}
        print("This cluster's runs are deleted when it stops. To join it from another terminal:", file=sys.stderr)
        print("  export", *(f"{name}={value}" for name, value in settings.items()), file=sys.stderr)
        processes = []
        for arguments in [["worker", project]] * WORKERS + [["serve", project, *options]]:
            command = [sys.executable, "-m", "wirework", *arguments]
            # In a session of its own it gets one signal, and so drains.
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | settings, start_new_session=True))
            stack.callback(process.terminate)
            processes.append(process)
        while not (ended := [process for process in processes if process.poll() is not None]):
            time.sleep(0.2)
        return ended[0].returncode


for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)
try:
    sys.exit(main(*sys.argv[1:]))
except KeyboardInterrupt:
    pass
except FileNotFoundError as missing:
    sys.exit(str(missing))
