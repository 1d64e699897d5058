import asyncio
import threading

import pytest

import wirework
from support.flows import flow, node

ECHO = flow("start -> p", p=node("prompt", text="{{input}}"))
RECALL = node("transform", value="{{turn.history | map(attribute='content') | list}}")
HISTORY = flow("start -> p", p=RECALL)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_data_alone_is_the_message_too():
    assert wirework.load(ECHO).run(data={"é": [1]}).reply == '{"é":[1]}'


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"message": {"a": 1}}, "must be text"),
        ({"message": "x" * (10 * 1024 * 1024 + 1)}, "larger than 10 MB"),
        ({"message": "\ud83d"}, "surrogate"),
        ({"data": {"n": float("nan")}}, "not JSON"),
        ({"session": 5}, "session must be text"),
        ({"model": "gpt-5"}, "openai:gpt-5"),
        ({"history": ["hello"]}, "role"),
    ],
)
def test_a_wrong_call_raises(arguments, said):
    with pytest.raises(ValueError, match=said):
        wirework.load(ECHO).run(**arguments)


def test_the_conversation_belongs_to_a_user_and_a_session():
    loaded = wirework.load(HISTORY)
    assert loaded.run("one", session="s").value == []
    assert loaded.run("two", session="s").value == ["one", "[]"]
    assert loaded.run("x", session="s", user="other").value == loaded.run("x").value == []
    assert loaded.run("x", session="s", history=[{"role": "user", "content": "sent"}]).value == ["sent"]


async def test_the_turns_of_a_session_run_in_order():
    document = flow("start -> d; d -> p", d=node("delay", seconds="{{input | float}}"), p=RECALL)
    loaded = wirework.load(document)
    results = await asyncio.gather(*(loaded.arun(seconds, session="s") for seconds in ("0.05", "0.01", "0")))
    assert results[2].value[::2] == ["0.05", "0.01"]


async def test_cancelling_a_queued_turn_frees_the_session():
    loaded = wirework.load(flow("start -> d", d=node("delay", seconds="{{input | float}}")))
    first, second = (asyncio.create_task(loaded.arun("30", session="s")) for _ in range(2))
    await asyncio.sleep(0.01)
    second.cancel()
    first.cancel()
    assert (await loaded.arun("0", session="s")).status == "completed"


def test_a_changed_env_file_is_read_afresh(project):
    loaded = wirework.load(flow("start -> p", p=node("prompt", text="{{secrets.DESK | default('none')}}")))
    assert loaded.run().reply == "none"
    (project / ".env").write_text("DESK=short")
    assert loaded.run().reply == "short"


async def test_the_blocking_call_works_inside_a_running_loop():
    assert wirework.load(ECHO).run("hi").reply == "hi"


def test_leaving_a_stream_early_cancels_the_turn():
    cancelled = threading.Event()

    @wirework.node
    async def endless(input: str) -> str:
        try:
            return await asyncio.sleep(30, input)
        finally:
            cancelled.set()

    for event in wirework.load(flow("start -> e", e=node("endless")), nodes=[endless]).stream("x"):
        if event.get("node") == "e":
            break
    assert cancelled.is_set()


def test_build_takes_the_earlier_messages():
    earlier = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "1"}]

    async def later():
        return earlier

    assert wirework.build(HISTORY, "two", lambda: earlier).run().value == ["one", "1"]
    assert list(wirework.build(HISTORY, "two", later).stream())[-1].result["value"] == ["one", "1"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WIREWORK_STORE", "postgresql://flows:open%2Fsesame@db/flows"),
        ("WIREWORK_STORE", "postgresql://db/flows?password=open%2Fsesame&sslmode=require"),
        ("PGPASSWORD", "open/sesame"),
    ],
)
def test_the_databases_password_is_masked(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert wirework.load(ECHO).run("Is it open/sesame?").reply == "Is it ***?"
