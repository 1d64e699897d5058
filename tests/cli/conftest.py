import json

import pytest

from support.cli import FLOW, Scratch
from support.flows import flow, node

NODES = """
    import asyncio
    import os
    import subprocess
    import threading
    import time
    from pathlib import Path

    import wirework

    print("printed on import")

    @wirework.node
    def noisy(input: str, context) -> str:
        print("printed by Python")
        os.write(1, b"written by a library\\n")
        subprocess.run(["echo", "printed by a child"])
        context.log("logged [red]")
        return input

    @wirework.node
    async def moody(input: str, context) -> str:
        if input == "fail":
            raise ValueError("no [/such] order \\x1b[2J")
        if input in ("wait", "block", "thread"):
            Path("waiting").touch()
            if input == "block":
                time.sleep(600)
            await (asyncio.to_thread(threading.Event().wait) if input == "thread" else asyncio.sleep(600))
        return f"got {input}"

    @wirework.node
    async def fickle(input: str, context) -> str:
        context.stream("first thought")
        await asyncio.sleep(0.05)
        context.reset_stream()
        context.stream("second ")
        Path("streaming").touch()
        while input == "hold" and not Path("go").exists():
            await asyncio.sleep(0.02)
        context.stream("thought")
        return "second thought"

    @wirework.node
    async def fetch(input: str, context) -> str:
        for megabytes in range(1, 101):
            context.progress("Downloading [weights]", megabytes * 1_000_000, 100_000_000)
            while megabytes == 50 and input == "hold" and not Path("go").exists():
                await asyncio.sleep(0.02)
        return "fetched"
"""


@pytest.fixture
def scratch(tmp_path):
    with Scratch(tmp_path) as project:
        yield project


@pytest.fixture
def flow_of(scratch):
    """Writes a flow whose one node, `it`, is of a type above."""

    def write(node_type):
        scratch.write("wirework_nodes/samples.py", NODES)
        scratch.chain({"id": "it", "type": node_type})

    return write


@pytest.fixture
def gated(scratch):
    """Writes a flow that asks about its message, and says what the answer was."""
    yes, no = (node("prompt", text=word + " {{ input }} {{ meta.comment }}") for word in ("sent", "dropped"))
    edges = "start -> ok; ok.approved -> yes; ok.rejected -> no"
    document = flow(edges, ok=node("approval", question="Send {{ input }}?"), yes=yes, no=no)
    scratch.write(FLOW, json.dumps(document))
    return document
