"""`wirework serve`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.terminal import terminal


def serve(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The project's folder.")] = ".",
    host: Annotated[str, typer.Option("--host", metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="The port to listen on.")] = 8400,
    max_runs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs under way before it answers 429.")] = 1000,
    grace: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long a shutdown waits for runs.")] = 25,
) -> int:
    """Serve a project's flows over HTTP."""
    out = terminal()
    import secrets

    from wirework.cli.serving import open_listener, open_project
    from wirework.runtime.schedules import ScheduleLoop
    from wirework.runtime.service import Service
    from wirework.server import hosting
    from wirework.server.app import serve_app

    project = open_project(folder)
    listener = open_listener(host, port)
    service = Service(project, most_runs=max_runs)
    service.chores.append(ScheduleLoop(service).run)
    given_key = project.variables.get("WIREWORK_API_KEY")
    key = given_key or secrets.token_urlsafe(24)

    def announce() -> None:
        out.say(
            f"Serving {', '.join(flow.name for flow in service.library.valid()) or 'no flows'} at {hosting.url_of(listener)}"
        )
        if given_key is None:
            out.say(f"The key for this start is {key} (set WIREWORK_API_KEY to keep one)")

    hosting.host(serve_app(service, key), service, listener, grace_seconds=grace, resume=True, on_ready=announce)
    return status.DONE
