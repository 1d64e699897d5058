import signal

from support.cli import FLOW, PATIENCE


def test_piped_lines_are_turns_and_a_failure_does_not_end_them(scratch, flow_of):
    flow_of("moody")
    done = scratch.run("chat", FLOW, stdin="\ufeffone\r\n\r\nfail\r\ntwö".encode())
    assert (done.returncode, done.stdout) == (0, "got one\ngot twö\n")
    assert "error[node-failed]" in done.stderr


def test_the_turns_are_one_conversation(scratch, model_server):
    scratch.chain({"id": "ask", "type": "llm", "data": {"memory": "conversation"}})
    scratch.env |= model_server.env
    scratch.run("chat", FLOW, "--model", "openai:scripted", stdin=b"one\ntwo\n")
    assert model_server.asks[1].turns == [("user", "one"), ("assistant", "echo: one"), ("user", "two")]


def test_the_session_and_user_can_be_named(scratch):
    scratch.chain({"id": "who", "type": "prompt", "data": {"text": "{{ turn.session }} {{ turn.user }}"}})
    assert scratch.run("chat", FLOW, "--session", "s1", "--user", "u1", stdin=b"hi\n").stdout == "s1 u1\n"


def test_a_piped_line_is_answered_before_the_next_arrives(scratch, flow_of):
    flow_of("moody")
    process = scratch.start("chat", FLOW, bufsize=0)
    process.stdin.write(b"one\n")
    assert process.stdout.readline() == b"got one\n"
    process.terminate()
    assert process.wait(PATIENCE) == 1 and b"Traceback" not in process.stderr.read()


def test_lines_before_undecodable_bytes_are_answered(scratch, flow_of):
    flow_of("moody")
    done = scratch.run("chat", FLOW, stdin=b"one\ncaf\xe9\n")
    assert (done.returncode, done.stdout) == (2, "got one\n") and "UTF-8" in done.stderr


def test_on_a_terminal_ctrl_c_cancels_lines_are_edited_and_ctrl_d_leaves(scratch, flow_of):
    flow_of("moody")
    screen = scratch.on_terminal("chat", FLOW)
    screen.expect("> ")
    screen.type("wait\n")
    scratch.wait_for_file("waiting")
    screen.process.send_signal(signal.SIGINT)
    screen.expect("Cancelled.")
    screen.expect("> ")
    screen.type("\x1b[A\x01a\n")  # up, to the line's start, "a"
    screen.expect("got await")
    screen.expect("> ")
    screen.type("\x04")
    assert screen.finish() == 0


def test_sigterm_in_a_turn_ends_the_chat(scratch, flow_of):
    flow_of("moody")
    screen = scratch.on_terminal("chat", FLOW)
    screen.expect("> ")
    screen.type("wait\n")
    scratch.wait_for_file("waiting")
    screen.process.terminate()
    assert screen.finish() == 1 and "Cancelled." in screen.text
