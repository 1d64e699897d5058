import json
import signal
import time

import pytest

from support.cli import FLOW
from support.flows import flow, node
from support.model_server import Reply


def test_piped_lines_approve_reject_edit_and_comment(scratch, gated):
    done = scratch.run("chat", FLOW, stdin=b'one\nYes\ntwo\nc\nrude\nr\nthree\ne\n42 "x"\na\n')
    said = 'Send one?\nsent one null\nSend two?\ndropped two rude\nSend three?\nsent 42 "x" null\n'
    assert (done.returncode, done.stdout) == (0, said)


def test_a_line_that_is_no_answer_approves_nothing(scratch, gated):
    done = scratch.run("chat", FLOW, stdin=b"one\nlater\ntwo\nyes, but wait\n")
    assert (done.returncode, done.stdout) == (3, "Send one?\nSend two?\nSend yes, but wait?\n")
    assert done.stderr.count("wirework approve ") == 3


@pytest.mark.parametrize(("edited", "code", "end"), [('{"n": 2}', 0, "paid 2\n"), ("[2]", 2, ""), ("{n", 2, "")])
def test_a_tools_arguments_are_edited_or_it_does_not_run(scratch, model_server, edited, code, end):
    model_server.script = lambda ask: ask.results[0] if ask.after_tool else Reply(calls=[("pay", {"n": 1})])
    scratch.env |= model_server.env | {"WIREWORK_MODEL": "openai:scripted"}
    pay = node("tool", approval=True, code="def pay(n: int):\n  return f'paid {n}'")
    scratch.write(FLOW, json.dumps(flow("start -> a; pay -> a", a=node("agent"), pay=pay)))
    done = scratch.run("chat", FLOW, stdin=f"go\ne\n{edited}\na\n".encode())
    assert (done.returncode, done.stdout.partition("\n")[2]) == (code, end)


def test_an_unknown_outcome_is_asked_again_and_can_be_supplied(scratch):
    scratch.write(
        "wirework_nodes/pay.py",
        """
        import wirework

        @wirework.node
        async def pay(input: str, context) -> str:
            async def send():
                raise TimeoutError

            return await context.side_effect("send", send, description="the payment")
        """,
    )
    scratch.chain({"id": "pay", "type": "pay"})
    done = scratch.run("chat", FLOW, stdin=b'go\na\ne\n"by hand"\na\n')
    assert done.stdout.count("whether the payment") == 2 and done.stdout.endswith("\nby hand\n")


def test_on_a_terminal_the_value_is_edited_in_place_and_ctrl_c_leaves_it(scratch, gated):
    screen = scratch.on_terminal("chat", FLOW)
    steps = [("> ", "one\n"), ("[l]ater", ""), ("? ", "what\n"), ("Type a", ""), ("? ", "e\n"), ("text> one", "!\n")]
    steps += [("? ", "a\n"), ("sent one!", ""), ("> ", "two\n"), ("[l]ater", ""), ("? ", "")]
    for shown, typed in steps:
        screen.expect(shown)
        screen.type(typed)
    time.sleep(0.2)  # readline notices a signal only once it waits for a key
    screen.process.send_signal(signal.SIGINT)
    screen.expect("wirework approve ")
    screen.expect("> ")
    screen.type("\x04")
    assert screen.finish() == 0
