"""Small flows around one model node, `a`, on the scripted model."""

import pytest

import wirework

MODEL = "openai:scripted"


@pytest.fixture
def model(model_server, monkeypatch, tmp_path):
    """The scripted model, as the only one that a flow can reach, in an empty project."""
    for name, value in model_server.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("WIREWORK_MODEL", MODEL)
    monkeypatch.chdir(tmp_path)
    return model_server


def document(kind, edges=("start -> a",), others=(), retries=0, **data):
    nodes = [
        {"id": "start", "type": "user_input"},
        {"id": "a", "type": kind, "retries": retries, "data": data},
        *others,
    ]
    return {"nodes": nodes, "edges": list(edges)}


def load(kind, *args, **data):
    return wirework.load(document(kind, *args, **data))


def problems(kind, *args, **data):
    with pytest.raises(wirework.FlowError) as caught:
        load(kind, *args, **data)
    return [(problem.code, problem.message) for problem in caught.value.problems if problem.severity == "error"]


def output(result, port="response", node="a"):
    return result.nodes[node]["outputs"][port]


def tokens(events, node="a"):
    return [event["text"] for event in events if event["type"] == "token" and event["node"] == node]
