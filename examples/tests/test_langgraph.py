import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from threadle import Activity, workflow_from_file


class ScriptedModel(BaseHTTPRequestHandler):
    """Calls the tool on a first turn, and otherwise repeats what it was told last."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.conversations.append(json.dumps(messages))
        if len(messages) == 2:
            function = {"name": "multiply", "arguments": '{"a": 1234, "b": 5678}'}
            delta = {"tool_calls": [{"index": 0, "id": "call", "function": function}]}
        else:
            delta = {"content": f"I was told {messages[-1]['content']}"}
        chunk = {"id": "reply", "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


@pytest.fixture
def scripted_model():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as model:
        model.conversations = []
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield model
        model.shutdown()


@pytest.fixture
def analyst(example, spawn):
    def start(url):
        folder, client = example("langgraph")
        env = {name: value for name, value in os.environ.items() if name.startswith("THREADLE_")}
        model = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "MODEL": "local"}
        spawn(folder / "analyst.py", env=env | model)
        return client, workflow_from_file(folder / "calculate.yaml")

    return start


def test_a_langgraph_agent_uses_its_tool_and_can_be_poked_and_asked(analyst, scripted_model):
    client, workflow = analyst(f"http://127.0.0.1:{scripted_model.server_port}/v1")
    thread = client.run(workflow, "What is 1234 times 5678?")
    assert (thread.state, thread.output["tool_calls"]) == ("ended", 1)
    assert client.step(thread.head).body == "I was told 7006652"

    revised = client.step(client.poke(thread.id, "Say it in words.").head)
    assert "Say it in words." in revised.body
    assert "7006652" in scripted_model.conversations[-1]

    answer = client.ask(thread.head, "How did you work it out?")
    assert answer.method == "fork" and "How did you work it out?" in answer.answer
    asked = scripted_model.conversations[-1]
    assert "7006652" in asked and "Say it in words." not in asked


def test_a_langgraph_agent_streams_a_real_models_reply(analyst, provided):
    client, workflow = analyst(provided("THREADLE_TEST_MODEL"))
    # A turn that had to wait for its worker may be stored before its last text is shown.
    client.run(workflow, "Are you there?")
    thread = client.run(workflow, "Say hello.", on_event=(events := []).append)

    body = client.step(thread.head).body.strip()
    pieces = [each.text for each in events if isinstance(each, Activity) and each.kind == "text"]
    assert thread.state == "ended"
    assert body and body in "".join(pieces)
