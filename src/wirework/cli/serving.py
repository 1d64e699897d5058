"""What the commands that serve a project begin with."""

import socket
from pathlib import Path

import typer

from wirework.cli import status
from wirework.cli.problems import show_verdict
from wirework.cli.status import CallError
from wirework.core.problems import FlowError
from wirework.runtime.project import Project
from wirework.runtime.request import RequestError


def open_project(folder: str) -> Project:
    if not Path(folder).is_dir():
        raise CallError(f'"{folder}" is no folder. Name the folder that holds the flows.')
    try:
        return Project.of_folder(Path(folder))
    except FlowError as error:
        show_verdict(error.problems, as_json=False)
        raise typer.Exit(status.INVALID) from None


def open_listener(host: str, port: int) -> socket.socket:
    from wirework.server.hosting import listen

    try:
        return listen(host, port)
    except RequestError as error:
        raise CallError(error.message) from None
