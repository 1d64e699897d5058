"""`wirework edit`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.terminal import terminal


def edit(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The project's folder.")] = ".",
    port: Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="The port to listen on.")] = 8300,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> int:
    """Draw, run and debug a project's flows in the browser."""
    out = terminal()
    import secrets

    from wirework.cli.serving import open_listener, open_project
    from wirework.runtime.service import Service
    from wirework.server import hosting
    from wirework.server.editor.app import editor_app

    service = Service(open_project(folder))
    listener = open_listener("127.0.0.1", port)
    key = secrets.token_urlsafe(24)

    def announce() -> None:
        out.say(f"The editor is at {hosting.url_of(listener)}/#key={key}")

    hosting.host(editor_app(service, key), service, listener, grace_seconds=2, resume=False, on_ready=announce)
    return status.DONE
