"""`wirework serve`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.options import Grace, ServedFolder
from wirework.cli.terminal import terminal


def serve(
    folder: ServedFolder = ".",
    host: Annotated[str, typer.Option("--host", metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="The port to listen on.")] = 8400,
    max_runs: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most runs at a time. More are refused with 429.")
    ] = 1000,
    grace: Grace = 25,
) -> int:
    """Serve a project's flows over HTTP. OpenAI clients call /v1, and MCP clients /mcp."""
    out = terminal()
    import logging
    import secrets

    from wirework.cli.cluster import open_service
    from wirework.cli.logs import server_log
    from wirework.cli.serving import open_listener, open_project
    from wirework.runtime.tracing import traced
    from wirework.server import hosting
    from wirework.server.app import serve_app

    project = open_project(folder)
    listener = open_listener(host, port)
    given_key = project.variables.get("WIREWORK_API_KEY")
    key = given_key or secrets.token_urlsafe(24)

    def announce() -> None:
        logger = logging.getLogger("wirework")
        flows = ", ".join(flow.name for flow in service.library.valid()) or "no flows"
        logger.info("Serving %s at %s (Ctrl-C stops it)", flows, hosting.url_of(listener))
        if given_key is None:
            logger.info("The key for this start is %s (set WIREWORK_API_KEY to keep one)", key)

    with server_log(project, as_json=not out.is_live) as log:
        service = open_service(project, max_runs, has_schedules=True)
        log.follow(service)
        with traced(service.runs):
            app = serve_app(service, key)
            hosting.host(app, service, listener, grace_seconds=grace, resume=True, on_ready=announce)
    return status.DONE
