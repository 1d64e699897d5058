import pytest

from support.model_flows import load, problems
from support.model_flows import model as model
from support.model_server import Reply, in_turn
from wirework.agents.runtimes import RUNTIMES

LOOKUP = Reply("Let me see.", calls=[("lookup", {"q": 1})], reasoning="hmm")


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


def test_an_agent_remembers_by_default_and_an_llm_does_not(model):
    for kind in ("agent", "llm"):
        flow = load(kind)
        flow.run("one", session="s")
        flow.run("two", session="s")
    assert [ask.users for ask in model.asks] == [["one"], ["one", "two"], ["one"], ["two"]]


def test_more_than_max_steps_calls_fail(model, runtime):
    model.script = lambda ask: LOOKUP
    error = load("agent", runtime=runtime, max_steps=4).run("hi").error
    assert (error["code"], len(model.asks)) == ("step-limit", 4)


def test_text_before_a_tool_call_is_withdrawn(model):
    model.script = in_turn(LOOKUP, "Done.")
    events = [event for event in load("agent").stream("hi") if event["type"] in ("token", "token_reset")]
    assert "".join(event.get("text", "|") for event in events) == "Let me see.|Done."


def test_memory_is_trimmed_by_whole_turns(model, runtime):
    model.script = lambda ask: "Done." if ask.after_tool else LOOKUP
    flow = load("agent", runtime=runtime, history=1)
    for message in ("one", "two", "three"):
        flow.run(message, session="s")
    ask = model.asks[-2]
    assert [role for role, _ in ask.turns] == ["user", "assistant", "tool", "assistant", "user"]
    assert ask.users == ["two", "three"]
    assert ask.body["messages"][1]["reasoning_content"] == "hmm"


def test_a_retry_does_not_pay_again_for_earlier_calls(model, runtime):
    model.script = in_turn(LOOKUP, Reply("No.", status=400), "Done.")
    result = load("agent", runtime=runtime, retries=1).run("hi")
    assert (result.reply, result.usage["prompt_tokens"]) == ("Done.", 20)
    assert [ask.after_tool for ask in model.asks] == [False, True, True]


def test_linked_agents_share_the_input(model):
    other = {"id": "2nd-agent", "type": "agent"}
    result = load("agent", ["start -> a", "a.link-bottom -> 2nd-agent.link-top"], [other]).run("hi")
    assert result.reply == "echo: hi\n\necho: hi"


def test_an_unknown_runtime_is_refused():
    assert [code for code, _ in problems("agent", runtime="other")] == ["bad-value"]
