"""The WebSocket."""

import json

import pytest
from conftest import PATIENCE, until
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import ClientConnection, connect


class Chat(ClientConnection):
    def say(self, kind, content=None, **fields):
        self.send(json.dumps({"type": kind, "content": content, **fields}))

    def until(self, kind):
        """The frames up to and with the next of this kind."""
        frames = []
        while not frames or frames[-1]["type"] != kind:
            frames.append(json.loads(self.recv(PATIENCE)))
            assert frames[-1]["type"] in {kind} | KINDS - {"error"}, frames
        return frames


KINDS = {"token", "tool_call", "tool_result", "ask_human", "btw", "final_answer", "error"}


def chat(server, session, cursor=None, token=None, **options):
    query = "" if cursor is None else f"?cursor={cursor}"
    url = f"{server.url.replace('http', 'ws')}/ws/chat/{session}{query}"
    options |= {"additional_headers": server.headers(token), "open_timeout": PATIENCE}
    return connect(url, create_connection=Chat, proxy=None, **options)


def text(frames):
    return "".join(frame["content"] for frame in frames if frame["type"] == "token")


def others(frames):
    return [frame["type"] for frame in frames if frame["type"] != "token"]


def test_a_turn_streams_tokens_and_tool_use_and_its_question_is_answered_in_place(server):
    with chat(server, server.session()) as socket:
        socket.say("message", "CUE_ask", request_id="first")
        frames = socket.until("ask_human")
        assert (frames[-1]["question"], frames[-1]["options"]) == ("Which colour?", ["red", "blue"])
        socket.say("answer", "blue")
        frames += socket.until("final_answer")
    assert sorted(others(frames)) == ["ask_human", "final_answer", "tool_call", "tool_result"]
    assert text(frames) == frames[-1]["content"] == "Hello, blue"
    assert frames[-1]["request_id"] == "first"


def test_btw_is_answered_mid_turn_and_a_cancel_keeps_the_text(server):
    with chat(server, server.session()) as socket:
        socket.say("message", "CUE_hold")
        socket.until("token")
        socket.say("btw", "Where are you?")
        btw = socket.until("btw")[-1]
        assert (btw["question"], btw["content"]) == ("Where are you?", "On the side.")
        socket.say("cancel")
        last = socket.until("final_answer")[-1]
    assert (last["content"], last["interrupted"]) == ("Hello, ", True)


def test_reconnecting_mid_turn_gets_the_text_again_from_its_start(server, home):
    session = server.session()
    with chat(server, session) as socket:
        socket.say("message", "CUE_hold")
        cursor = socket.until("token")[-1]["cursor"]
    with chat(server, session, cursor) as socket:
        frames = socket.until("token")
        home.release.set()
        frames += socket.until("final_answer")
    assert text(frames) == "Hello, you."
    assert [frame.get("first") for frame in frames].count(True) == 1 == frames[0]["first"]


def test_a_client_that_hangs_up_at_once_misses_nothing_from_any_cursor(server, home):
    session = server.session()
    with chat(server, session) as socket:
        socket.say("message", "CUE_ask")
    question = until(lambda: home.run("question", "list")["questions"])[0]
    with chat(server, session) as socket:
        assert socket.until("ask_human")[-1]["question_id"] == question["id"]
    home.run("question", "answer", question["id"], "red")
    server.rest("POST", f"/{session}/messages", json={"content": "Hi."})

    def rest_from(cursor, turns):
        with chat(server, session, cursor) as socket:
            return [frame for _ in range(turns) for frame in socket.until("final_answer")]

    frames = rest_from(0, 2)
    assert others(frames) == ["ask_human", "tool_call", "tool_result", *["final_answer"] * 2]
    for index, frame in enumerate(frames[:-1]):
        later = frames[index + 1 :]
        again = rest_from(frame["cursor"], others(later).count("final_answer"))
        assert again[-len(later) :] == later


def test_wrong_frames_and_failed_turns_are_errors_and_the_socket_goes_on(server):
    session = server.session()
    with chat(server, session) as socket:
        for wrong in "nonsense", '{"type": "shout"}', '{"type": "answer", "content": "x"}':
            socket.send(wrong)
            assert socket.until("error")[-1]["reason"] == "INVALID_REQUEST"
        socket.say("message", "CUE_fail")
        assert socket.until("error")[-1]["reason"] == "TURN_FAILED"
        socket.say("message", "CUE_greet")
        assert socket.until("final_answer")[-1]["content"] == "Hello, you."
        server.rest("DELETE", f"/{session}")
        assert socket.until("error")[-1]["reason"] == "SESSION_CLOSED"


def test_an_approval_needs_the_scope(server, home):
    session = server.session()
    with chat(server, session, token=home.env["OPERATOR"]) as socket:
        socket.say("message", "CUE_shell")
        assert socket.until("ask_human")[-1]["approval"]
        socket.say("answer", "yes")
        assert socket.until("error")[-1]["reason"] == "SCOPE_MISSING"
    with chat(server, session) as socket:
        socket.say("answer", "yes")
        assert "ran" in socket.until("final_answer")[-1]["content"]


def test_what_can_be_refused_is_refused_before_the_upgrade(server, home):
    session = server.session()
    for status, options in [
        (404, {"session": "missing"}),
        (400, {"session": session, "cursor": 99}),
        (401, {"session": session, "token": "wrong"}),
        (403, {"session": session, "token": home.env["READER"]}),
        (403, {"session": session, "origin": "http://elsewhere.test"}),
    ]:
        with pytest.raises(InvalidStatus) as refused, chat(server, **options):
            pass
        assert refused.value.response.status_code == status


def test_a_server_that_stops_tells_its_sockets_to_reconnect(server):
    with chat(server, server.session()) as socket:
        server.process.terminate()
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                socket.recv(PATIENCE)
    assert closed.value.rcvd.code == 1012
    assert server.process.wait(PATIENCE) == 0
