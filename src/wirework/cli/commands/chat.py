"""`wirework chat`."""

import contextlib
import os
import signal
from collections.abc import Iterator

from wirework.cli import status
from wirework.cli.options import FlowFile, Model, Session, User, checked_text
from wirework.cli.signals import Terminated, leave_soon
from wirework.cli.status import CallError
from wirework.cli.terminal import Terminal, terminal


def chat(file: FlowFile, session: Session = None, user: User = None, model: Model = None) -> int:
    """Talk with a flow. Ctrl-C cancels a turn; Ctrl-D leaves."""
    out = terminal()
    import asyncio
    import uuid

    from wirework.cli.display import TurnDisplay
    from wirework.cli.flows import load_flow
    from wirework.cli.inputs import piped_lines
    from wirework.cli.turn import take_turn

    flow = load_flow(file)
    request = {"session": session or f"chat-{uuid.uuid4().hex[:12]}", "user": user, "model": model}
    is_typed = os.isatty(0)
    if is_typed:
        out.say((flow.title or flow.name, "bold"), ("  Ctrl-C cancels a turn; Ctrl-D leaves.", "dim"))
    exit_status = status.DONE
    # One event loop serves every turn, so connections and a loaded model are kept.
    with asyncio.Runner() as runner:
        for message in filter(str.strip, _typed_lines(out) if is_typed else piped_lines()):
            signals = runner.run(take_turn(flow, TurnDisplay(out), message, **request)).signals
            if signal.SIGTERM in signals or (signals and not is_typed):
                exit_status = status.FAILED
                break
        leave_soon(exit_status)
    return exit_status


def _typed_lines(out: Terminal) -> Iterator[str]:
    # Importing it gives `input` editing and history. Windows has none, and its console edits lines itself.
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401
    while True:
        out.say()
        try:
            yield checked_text(input("> "), "The message") or ""
        except EOFError:
            out.say()
            return
        except Terminated:
            raise
        except KeyboardInterrupt:
            out.say(("\nCtrl-D leaves.", "dim"))
        except (CallError, UnicodeDecodeError):
            out.error("bad-request", "The message is not UTF-8 text. Set the terminal's encoding to UTF-8.")
