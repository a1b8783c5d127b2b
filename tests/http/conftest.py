"""A real server, whose agent `model` runs on a scripted model."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests
from waiting import PATIENCE, until

ROOT = Path(__file__).resolve().parents[2]
BINARY = str(os.environ.get("THREADLE_BIN") or ROOT / "target/debug/threadle")

CONFIG = """
default_agent = "model"
providers.scripted = {{ api = "openai", base_url = "http://127.0.0.1:{port}/v1" }}
tokens.reader = {{ token_env = "READER", scopes = ["read"] }}
tokens.operator = {{ token_env = "OPERATOR", scopes = ["read", "operate"], agents = ["bot"] }}

[agents.model]
kind = "llm"
model = "scripted/model"
tools = ["shell", "ask_human"]
approve = ["shell"]
"""


class Model(BaseHTTPRequestHandler):
    """Does what the last cue in the latest message says, and otherwise greets."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        last = json.dumps(messages[-1]["content"])
        cue = (
            None if messages[-1]["role"] == "tool" else [None, *re.findall(r"CUE_(\w+)", last)][-1]
        )
        self.send_response(400 if cue == "fail" else 200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if "side assistant" in last:
            self.send(content="On the side.")
        elif cue == "ask":
            self.call("ask_human", question="Which colour?", options=["red", "blue"])
        elif cue == "shell":
            self.call("shell", command="echo ran")
        else:
            if "Thread Progress" in json.dumps(messages):
                self.send(content="---\n$status: done\n---\n")
            self.send(content="Hello, ")
            if cue == "hold":
                self.server.release.wait(PATIENCE)
            self.send(content=messages[-1]["content"] if messages[-1]["role"] == "tool" else "you.")
        self.send("stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def call(self, name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        self.send(tool_calls=[{"index": 0, "id": "call", "type": "function", "function": function}])

    def send(self, finish=None, **delta):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


class Home:
    def __init__(self, folder, model):
        self.folder, self.release = folder, model.release
        (folder / "config.toml").write_text(CONFIG.format(port=model.server_port))
        (folder / "work").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "THREADLE_DATA": str(folder / "data"),
            "THREADLE_CONFIG": str(folder / "config.toml"),
            "READER": "the-readers-secret",
            "OPERATOR": "the-operators-secret",
        }
        self.options = {"env": self.env, "cwd": folder / "work", "text": True}

    def run(self, *arguments):
        return json.loads(subprocess.check_output([BINARY, "--json", *arguments], **self.options))


class Server:
    def __init__(self, home):
        self.home, output = home, home.folder / "output"
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        with output.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, **home.options)

        def announced():
            assert self.process.poll() is None, output.read_text()
            return re.search(
                r"listening on (\S+)\n.*is at (http://\S+)/\n", output.read_text(), re.S
            )

        self.grpc, self.url = until(announced).groups()
        self.token = (home.folder / "data/token").read_text()

    def headers(self, token=None):
        return {"Authorization": f"Bearer {token or self.token}"}

    def rest(self, method, path="", token=None, headers=None, **options):
        url, headers = (
            f"{self.url}/api/v1/chat/sessions{path}",
            self.headers(token) | (headers or {}),
        )
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, url, headers=headers, timeout=PATIENCE, **options)

    def session(self):
        return self.rest("POST", json={"agent_name": "model"}).json()["session_id"]


@pytest.fixture
def home(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        model.release, model.handle_error = threading.Event(), lambda *_: None
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()
        yield Home(tmp_path, model)
        model.release.set()
        model.shutdown()


@pytest.fixture
def server(home):
    server = Server(home)
    yield server
    server.process.kill()
    server.process.wait()


@pytest.fixture
def anyio_backend():
    return "asyncio"
