"""The real `wirework` command, forked from a process that has imported ADK once, since that takes seconds."""

import contextlib
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from support.cli import PATIENCE

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "wirework.agents.adk.runtime",
        "wirework.cli.main",
        "wirework.models.formats.openai",
        "wirework.store.sql_store",
    ]
)


def _be_command(folder, env, arguments, output):
    from wirework.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    written = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(written, 1)
    os.dup2(written, 2)
    sys.argv = ["wirework", *arguments]
    main()


@contextlib.contextmanager
def forked(scratch, *arguments):
    """Gives the process, and the file that holds both its streams."""
    with tempfile.NamedTemporaryFile() as output:
        process = _FORKS.Process(target=_be_command, args=(scratch.folder, scratch.env, arguments, output.name))
        process.start()
        try:
            yield process, Path(output.name)
        finally:
            process.kill()
            process.join()


def run_forked(scratch, *arguments):
    """The exit status, and all that it wrote."""
    with forked(scratch, *arguments) as (process, output):
        process.join(PATIENCE)
        return process.exitcode, output.read_text()
