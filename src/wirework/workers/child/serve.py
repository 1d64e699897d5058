"""A worker's life: take a request, run it, answer, and end with the parent."""

import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from wirework.core.errors import NodeError
from wirework.core.messages import StandardMessage
from wirework.workers import protocol
from wirework.workers.child.fresh import FreshStart, has_leftovers
from wirework.workers.child.loading import CODE_FILE
from wirework.workers.child.operations import OPERATIONS
from wirework.workers.tracebacks import describe_exception


def serve(root: Path, mark: str, lifeline: int) -> NoReturn:
    requests, replies, output = _take_over_streams()
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    _die_with_parent(lifeline)
    threading.Thread(target=_listen, args=[requests, inbox], daemon=True).start()
    fresh, own_pid, own_threads = FreshStart(root), os.getpid(), threading.active_count()
    # The parent skips whatever start-up hooks printed before this.
    _send(replies, b"\n" + protocol.mark_line(mark))
    while True:
        request = protocol.decode(inbox.get())
        with fresh.call():
            reply = _answer(request, root)
        if os.getpid() != own_pid:
            os._exit(0)
        _send(output, b"\n" + protocol.mark_line(mark))
        _send(replies, protocol.encode({**reply, "reusable": not has_leftovers(own_threads)}))


def _answer(request: dict[str, Any], root: Path) -> dict[str, Any]:
    try:
        value = OPERATIONS[request["operation"]](**request["arguments"])
        try:
            return {"value": StandardMessage.of(value).value}
        except NodeError as error:
            return {"code": error.code, "message": f"The code's result cannot be used. {error.message}"}
    except NodeError as error:
        return {"code": str(error.code), "message": str(error.message)}
    except BaseException as error:
        source = request["arguments"].get("source") or ""
        return {"code": "node-failed", "message": describe_exception(error, root, CODE_FILE, source, _exit_in(error))}


def _exit_in(error: BaseException) -> str | None:
    if not isinstance(error, SystemExit):
        return None
    return f"The code called sys.exit({'' if error.code is None else repr(error.code)}); return a value instead"


def _take_over_streams() -> tuple[BinaryIO, BinaryIO, BinaryIO]:
    """Move the protocol to descriptors that neither the code nor its children get, and give them harmless ones."""
    private = [os.dup(0), os.dup(1), os.dup(2)]
    empty = os.open(os.devnull, os.O_RDWR)
    os.dup2(empty, 0)
    os.dup2(2, 1)

    def disconnect() -> None:
        for descriptor in private:
            os.dup2(empty, descriptor, inheritable=False)

    if sys.platform != "win32":
        os.register_at_fork(after_in_child=disconnect)
    return os.fdopen(private[0], "rb"), os.fdopen(private[1], "wb"), os.fdopen(private[2], "wb")


def _send(stream: BinaryIO, data: bytes) -> None:
    stream.write(data)
    stream.flush()


def _listen(requests: BinaryIO, inbox: "queue.SimpleQueue[bytes]") -> None:
    """Reading goes on during a call, so that the parent's end is noticed at once."""
    try:
        for line in requests:
            inbox.put(line)
    finally:
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel kill our process group when the parent's end of the lifeline closes.

    A loop inside C code never lets the listening thread run, and this needs no thread.
    """
    if sys.platform == "linux":
        import fcntl

        os.set_inheritable(lifeline, False)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
