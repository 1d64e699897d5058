"""The child process that holds a model. It serves every event loop and thread, and ends with this process."""

import asyncio
import atexit
import contextlib
import itertools
import json
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import IO, Any

Answer = dict[str, Any]

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "RUST_LOG": "error", "NO_COLOR": "1"}
_processes: dict[str, "ModelProcess"] = {}
_lock = threading.Lock()


def process_for(source: str, environment: Mapping[str, str]) -> "ModelProcess":
    with _lock:
        if source not in _processes or _processes[source].has_ended:
            _processes[source] = ModelProcess(source, environment)
        return _processes[source]


@atexit.register
def stop_all() -> None:
    while _processes:
        _processes.popitem()[1].stop()


class ModelProcess:
    """Talks in lines of JSON, each with its job's id. Threads do the talking, as a pipe can block."""

    def __init__(self, source: str, environment: Mapping[str, str]) -> None:
        self.has_ended = False
        self._ids = itertools.count()
        self._listeners: dict[int, Callable[[Answer], object]] = {}
        self._outbox: queue.SimpleQueue[Answer | None] = queue.SimpleQueue()
        log = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "wirework.models.local.host", source],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**environment, **_QUIET},
        )
        threading.Thread(target=self._write, args=(self._child.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self._child.stdout, log), daemon=True).start()

    async def ask(self, job: Mapping[str, Any]) -> AsyncGenerator[Answer, None]:
        """The job's answers, up to its `end` or `error`. Closing this stops the job."""
        loop, job_id = asyncio.get_running_loop(), next(self._ids)
        answers: asyncio.Queue[Answer] = asyncio.Queue()
        self._listeners[job_id] = lambda answer: loop.call_soon_threadsafe(answers.put_nowait, answer)
        self._outbox.put({"id": job_id, "job": job})
        if self.has_ended:
            answers.put_nowait({"error": "stopped just as it was called. Try again."})
        try:
            while True:
                yield (answer := await answers.get())
                if "end" in answer or "error" in answer:
                    return
        finally:
            del self._listeners[job_id]
            self._outbox.put({"id": job_id})

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:  # The reader reports a child that has gone.
            while order := self._outbox.get():
                pipe.write(json.dumps(order).encode() + b"\n")
                pipe.flush()

    def _read(self, pipe: IO[bytes], log: IO[bytes]) -> None:
        last: Answer | None = None
        with pipe, log:
            for line in pipe:
                if not line.endswith(b"\n"):
                    break
                answer = json.loads(line)
                if "error" in answer and "id" not in answer:
                    last = answer
                else:
                    self._tell(answer)
            status = self._child.wait()
            log.seek(0)
            words = " ".join(log.read().decode(errors="replace").strip().splitlines()[-3:])[-500:]
        self.has_ended = True
        self._outbox.put(None)
        remedy = "If it ran out of memory, close other programs or choose a smaller model."
        self._tell(last or {"error": " ".join(filter(None, (f"stopped with status {status}.", words, remedy)))})

    def _tell(self, answer: Answer) -> None:
        """An answer without an id, such as the download's progress, is for every job."""
        for job_id, listener in self._listeners.copy().items():
            if answer.get("id", job_id) == job_id:
                with contextlib.suppress(RuntimeError):  # Its loop has closed.
                    listener(answer)
