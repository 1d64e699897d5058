import json
import time

from support.served import eventually


def test_a_schedule_fires_once_with_two_servers(machines):
    document = json.loads((machines.folder / "main.flow.yaml").read_text())
    trigger = {"type": "schedule", "cron": "* * * * *", "message": "send:tick"}
    machines.write("main.flow.yaml", json.dumps(document | {"triggers": [trigger]}))
    servers = machines.server(), machines.server()
    machines.worker()
    eventually(lambda: machines.notes("send"))
    # Long enough for the other server to have fired too.
    time.sleep(3)
    runs = servers[0].client.get("/api/runs").json()["items"]
    minutes = [run["started"][:16] for run in runs]
    assert len(minutes) == len(set(minutes)) >= len(machines.notes("send"))
    assert sum(server.stderr.count(f"is run {runs[-1]['run_id']}") for server in servers) == 1
