import pytest
from rig import CONSOLE, READER, Console

from harness import BINARY

CONFIG = """
[console]
hosts = ["team.example"]

[tokens.reader]
token_env = "READER_TOKEN"
scopes = ["read"]
"""


@pytest.fixture
def start(stopped_server, spawn, monkeypatch):
    """Starts `threadle serve`, with more of the config file if given."""
    monkeypatch.setenv("READER_TOKEN", READER)
    monkeypatch.setenv("THREADLE_CONFIG", str(stopped_server.config))

    def serve(config="", options=("--listen", stopped_server.address, "--http", "127.0.0.1:0")):
        stopped_server.config.write_text(f"{config}\n{CONFIG}")
        process = spawn(BINARY, "serve", *options, cwd=stopped_server.data.parent)
        return Console.of(process, stopped_server.data)

    return serve


@pytest.fixture
def console(start):
    return start()


@pytest.fixture
def replica(stopped_server, spawn):
    """Starts `threadle-console` in front of the server."""

    def start():
        options = ["--http", "127.0.0.1:0", "--thread-url", f"http://{stopped_server.address}"]
        return Console.of(spawn(CONSOLE, *options), stopped_server.data)

    return start
