"""`wirework serve` on loopback: its rate beside a bare FastAPI route, many streams at once, memory and start-up."""

import asyncio
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

import psutil

from harness import HERE, NO_TELEMETRY, print_table, report_targets
from serving.load import KEY, post_many, stream_many

sys.path.append(str(HERE.parent / "tests"))
from support.model_server import ModelServer, Reply

CONNECTIONS, ROUNDS, ROUND_SIZE, STREAMS = 64, 5, 4_000, 200
MB = 1024 * 1024
MIDDLE_NODES = {
    "greet": {"type": "prompt", "data": {"text": "Hello, {{ input }}"}},
    "chat": {"type": "llm", "data": {"model": "openai:scripted"}},
}


class Server:
    def __init__(self, stack: contextlib.ExitStack, arguments: list, env: dict[str, str]) -> None:
        # A file, since a pipe that nobody reads would block the server.
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log"
        began = time.perf_counter()
        with log.open("w") as stderr:
            child = stack.enter_context(subprocess.Popen([sys.executable, *arguments], stderr=stderr, env=env))
        stack.callback(child.terminate)
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)\s", log.read_text())):
            if child.poll() is not None:
                sys.exit(f"The server did not start: {log.read_text()}")
            time.sleep(0.01)
        self.port, self.process = int(found[1]), psutil.Process(child.pid)
        self.began = began

    def seconds_until_healthy(self) -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"http://127.0.0.1:{self.port}/healthz").close()
        return time.perf_counter() - self.began

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def memory(self) -> float:
        return sum(each.memory_info().rss for each in (self.process, *self.process.children(recursive=True))) / MB

    def load(self, count: int) -> tuple[float, float]:
        """Requests a second, and microseconds of the server's CPU for each."""
        began, cpu = time.perf_counter(), self.cpu()
        asyncio.run(post_many(self.port, count, CONNECTIONS))
        return count / (time.perf_counter() - began), (self.cpu() - cpu) / count * 1e6


def write_project(folder: Path) -> None:
    for name, middle in MIDDLE_NODES.items():
        nodes = [{"id": "start", "type": "user_input"}, {"id": "work", **middle}, {"id": "out", "type": "end"}]
        (folder / f"{name}.flow.json").write_text(
            json.dumps({"nodes": nodes, "edges": ["start -> work", "work -> out"]})
        )


def streamed_faults(server: Server, model: ModelServer) -> tuple[int, int]:
    """Errors and mixed replies. The model answers nobody until all have asked, so the turns do overlap."""
    everybody = threading.Barrier(STREAMS, timeout=60)

    def script(ask) -> Reply:
        everybody.wait()
        return Reply(ask.user, chunk_delay=0.01)

    model.script = script
    messages = [f"<{number:03}>" * 30 for number in range(STREAMS)]
    turns = asyncio.run(stream_many(server.port, messages))
    errors = sum(isinstance(turn, BaseException) for turn in turns)
    return errors, sum(turn != (message, message) for turn, message in zip(turns, messages, strict=True)) - errors


# So that the servers end with it.
signal.signal(signal.SIGTERM, signal.default_int_handler)
with contextlib.ExitStack() as stack:
    project, model = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(ModelServer())
    write_project(project)
    env = {"PATH": os.environ["PATH"], "WIREWORK_API_KEY": KEY, **NO_TELEMETRY, **model.env}
    ours = Server(stack, ["-m", "wirework", "serve", project, "--port", "0"], env)
    ready, ready_cpu, ready_memory = ours.seconds_until_healthy(), ours.cpu(), ours.memory()
    servers = {"A bare FastAPI route": Server(stack, [HERE / "serving/bare.py"], env), "Wirework": ours}
    for server in servers.values():
        server.load(ROUND_SIZE)
    memory, rounds = [ours.memory()], []
    # They take turns, so that a busy spell on the machine does not fall on one of them.
    for _ in range(ROUNDS):
        rounds.append([server.load(ROUND_SIZE) for server in servers.values()])
        memory.append(ours.memory())
    errors, mixed = streamed_faults(ours, model)
    streaming_memory = ours.memory()

medians = [[statistics.median(figure) for figure in zip(*own, strict=True)] for own in zip(*rounds, strict=True)]
(bare_rate, bare_cpu), (our_rate, _) = medians
print_table(
    ["Server", "Requests a second", "Ratio", "CPU µs a request", "Ratio by CPU"],
    [
        [name, f"{rate:,.0f}", f"{rate / bare_rate:.2f}", f"{cpu:.0f}", f"{bare_cpu / cpu:.2f}"]
        for name, (rate, cpu) in zip(servers, medians, strict=True)
    ],
)
print_table(
    ["Wirework", "Figure"],
    [
        ["Ready", f"{ready:.1f} s ({ready_cpu:.1f} s of CPU), {ready_memory:.0f} MB"],
        [f"MB after the warm-up, and each {ROUND_SIZE:,} runs more", ", ".join(f"{size:.0f}" for size in memory)],
        [f"{STREAMS} streamed turns at once", f"{errors} errors, {mixed} mixed replies, {streaming_memory:.0f} MB"],
    ],
)
report_targets(
    {
        "a quarter of the bare route's rate": our_rate >= bare_rate / 4,
        "no error and no mixed reply": errors == mixed == 0,
        f"memory grows by under 5% over {ROUNDS * ROUND_SIZE:,} runs": memory[-1] < memory[0] * 1.05,
        "ready within 2 s": ready < 2,
        "under 200 MB": max(ready_memory, *memory) < 200,
    }
)
