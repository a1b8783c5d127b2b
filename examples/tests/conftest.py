import os

import pytest

from harness import ROOT
from threadle import Client


@pytest.fixture
def example(stopped_server, monkeypatch):
    """Serves an example's own config, and returns its folder and a client."""

    def start(name):
        folder = ROOT / "examples" / name
        stopped_server.config = folder / "threadle.toml"
        stopped_server.start()
        monkeypatch.setenv("THREADLE_TOKEN", (stopped_server.data / "token").read_text())
        return folder, client

    with Client() as client:
        yield start


@pytest.fixture
def provided():
    """Reads a variable by which tests/run points at something that it built or started."""

    def read(name):
        if name not in os.environ:
            give_up = pytest.fail if os.environ.get("THREADLE_TEST_ALL") else pytest.skip
            give_up(f"{name} is not set; use tests/run")
        return os.environ[name]

    return read
