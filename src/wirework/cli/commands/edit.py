"""`wirework edit`."""

import contextlib
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.commands.init import make_starter
from wirework.cli.options import ServedFolder
from wirework.cli.signals import leave_soon
from wirework.cli.status import CallError
from wirework.cli.terminal import Terminal, terminal

_HOST = "127.0.0.1"
_USUAL_PORTS = range(8300, 8400)
_PORT_HELP = f"The port to listen on. Without it, the first free one from {_USUAL_PORTS[0]}."


def edit(
    folder: ServedFolder = ".",
    port: Annotated[int | None, typer.Option("--port", metavar="P", min=0, max=65535, help=_PORT_HELP)] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> int:
    """Draw, run and debug a project's flows in the browser."""
    out, errors = terminal(), sys.stderr
    import logging
    import secrets

    from wirework.cli.browser import open_in_browser
    from wirework.cli.logs import server_log
    from wirework.cli.serving import open_project
    from wirework.runtime.service import Service
    from wirework.server import hosting
    from wirework.server.editor import page
    from wirework.server.editor.app import editor_app

    listener = _listen(port)
    _start_if_empty(out, Path(folder))
    project = open_project(folder)
    key = secrets.token_urlsafe(24)
    url = f"{hosting.url_of(listener)}/#key={key}"

    def announce() -> None:
        with contextlib.redirect_stderr(errors):  # past the log, which has taken the stream
            out.say(f"Editing {project.root} (Ctrl-C stops it)")
            out.say("The editor is at ", (url, "bold"))
            if not page.is_built():
                out.say(("warning", "yellow"), f": {page.NOT_BUILT}")
            elif not no_browser:
                open_in_browser(url)

    with server_log(project, as_json=False) as log:
        logger = logging.getLogger("wirework")
        logger.setLevel(logging.WARNING)
        # A flow is invalid half the time while it is drawn, and the page shows why.
        logger.addFilter(lambda record: record.module != "library")
        service = Service(project)
        service.chores.append(_bound_the_exit)
        log.follow(service)
        hosting.host(editor_app(service, key), service, listener, grace_seconds=0, resume=False, on_ready=announce)
    return status.DONE


def _listen(port: int | None) -> socket.socket:
    from wirework.cli.serving import open_listener

    *spare, last = _USUAL_PORTS if port is None else [port]
    for candidate in spare:
        with contextlib.suppress(CallError):
            return open_listener(_HOST, candidate)
    return open_listener(_HOST, last)


def _start_if_empty(out: Terminal, folder: Path) -> None:
    from wirework.runtime.project import flow_files, project_root

    if os.path.isdir(folder):  # noqa: PTH112 - never raises
        root = project_root(folder)
        if any(flow_files(root)):
            return
        folder = folder if root == folder.resolve() else root
    elif os.path.lexists(folder) or folder.suffix in (".yaml", ".json"):
        raise CallError(f'"{folder}" is no folder. Name the folder that holds the flows.')
    out.say(f"{folder.absolute()} has no flows, so it gets the starter project.")
    make_starter(out, folder)
    out.say()


async def _bound_the_exit() -> None:
    """A chore is cancelled when the server stops. A node that does not let go must not hold up Ctrl-C."""
    import asyncio

    try:
        await asyncio.Event().wait()
    finally:
        leave_soon(status.DONE)
