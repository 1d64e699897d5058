"""`wirework chat`."""

from wirework.cli.options import FlowFile, Model, Session, User
from wirework.cli.signals import leave_soon
from wirework.cli.terminal import terminal


def chat(file: FlowFile, session: Session = None, user: User = None, model: Model = None) -> int:
    """Talk with a flow. Ctrl-C cancels a turn; Ctrl-D leaves."""
    out = terminal()
    import asyncio
    import uuid

    from wirework.cli.conversation import Conversation
    from wirework.cli.flows import load_flow
    from wirework.cli.projects import open_runs

    project, flow = load_flow(file)
    request = {"session": session or f"chat-{uuid.uuid4().hex[:12]}", "user": user, "model": model}
    with asyncio.Runner() as runner:
        exit_status = Conversation(out, runner, open_runs(project), flow).hold(request)
        leave_soon(exit_status)
    return exit_status
