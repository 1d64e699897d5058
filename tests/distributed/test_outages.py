"""Servers, PostgreSQL and Temporal going away."""

import asyncio
import contextlib
import signal

import psycopg
import pytest
from temporalio.client import Client

from backends import Postgres, Temporal
from support.machines import Machines
from support.obedient_server import RUNS, refusal
from support.programs import require
from support.served import eventually


@pytest.fixture
def own(tmp_path):
    """With backends that no other test uses."""
    require("initdb")
    require("temporal")
    with contextlib.ExitStack() as stack:
        postgres, temporal = stack.enter_context(Postgres()), stack.enter_context(Temporal())
        machines = stack.enter_context(Machines(tmp_path, postgres, temporal))
        machines.postgres, machines.temporal = postgres, temporal
        yield machines


def test_an_approval_and_a_run_that_was_never_dispatched_survive_a_restart_of_everything(own):
    server, worker = own.server(), own.worker()
    paused = server.run(message="pay:a ask:b send:c")["run_id"]
    own.temporal.stop()
    undispatched = server.run(message="send:d", wait=False)["run_id"]
    for process in (server, worker):
        process.stop(signal.SIGKILL)
    own.postgres.stop()
    own.postgres.start()
    own.temporal.start()
    own.worker().expect(undispatched)
    assert own.server().client.post(f"/api/runs/{paused}/answers", json={}).json()["reply"] == "a,yes,c"
    assert (own.notes("pay"), own.notes("send")) == (["a"], ["d", "c"])


def test_postgres_going_away_loses_no_accepted_run(own):
    server, worker = own.server(), own.worker()
    sending, idle = (server.run(message=f"pay:{n} wait:{n} send:{n}", wait=False)["run_id"] for n in "ab")
    own.until_waiting("a")
    own.until_waiting("b")
    own.postgres.stop()
    own.note("go", "a")
    worker.expect("cannot go on here for now")
    assert refusal(server.client.post(RUNS, json={"message": "send:refused"}))[0] == 503
    assert own.notes("send") == []
    own.postgres.start()
    own.note("go", "b")
    assert [server.wait_for(run_id, "completed")["reply"] for run_id in (sending, idle)] == ["a,a", "b,b"]
    assert sorted(own.notes("send")) == ["a", "b"]
    assert server.run(message="pay:after")["reply"] == "after"


def test_a_session_keeps_its_order_when_temporal_has_forgotten_its_turns(machines, temporal):
    killed, server = machines.worker(is_awaited=False), machines.server()
    for message in ("wait:a pay:a", "pay:b"):
        server.run(message=message, session="s", wait=False)
    machines.until_waiting("a")
    killed.stop(signal.SIGKILL)
    with psycopg.connect(machines.env["WIREWORK_STORE"], autocommit=True) as store:
        eventually(lambda: not store.execute("SELECT 1 FROM wirework_runs WHERE dispatched IS NULL").fetchall())
        (key,) = store.execute("SELECT session_key FROM wirework_runs").fetchone()
        line = f"wirework-{store.info.dbname}/session/{key}"

    async def forget():
        await (await Client.connect(temporal.address)).get_workflow_handle(line).terminate()

    asyncio.run(forget())
    machines.note("go", "a")
    machines.worker(is_awaited=False)
    assert server.run(message="pay:c", session="s")["status"] == "completed"
    assert machines.notes("pay") == ["a", "b", "c"]


def test_temporal_going_away_loses_no_accepted_run(own):
    server, _ = own.server(), own.worker()
    playing = server.run(message="send:a wait:b send:c", session="s", wait=False)["run_id"]
    own.until_waiting("b")
    own.temporal.stop()
    waiting = server.run(message="send:d", session="s", wait=False)["run_id"]
    server.expect("Temporal at .* cannot be used")
    own.note("go", "b")
    assert server.wait_for(playing, "completed")["reply"] == "a,c"
    own.temporal.start()
    assert server.wait_for(waiting, "completed")["reply"] == "d"
    assert own.notes("send") == ["a", "c", "d"]
