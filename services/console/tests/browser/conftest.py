import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from rig import CONSOLE, READER, READY, Console
from scripted import Model

from harness import BINARY, PATIENCE
from threadle import Client

expect.set_options(timeout=PATIENCE * 1000)

AGENTS = """
default_agent = "model"
providers.test = {{ api = "openai", base_url = "{url}" }}
bus.retry.attempts = 0

[agents]
model = {{ kind = "llm", model = "test/scripted", tools = ["read", "ask_human"] }}
team = {{ kind = "worker", retry.attempts = 0 }}
rival = {{ kind = "worker" }}
"""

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
def model():
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture
def console(start, model):
    return start(AGENTS.format(url=model.url))


@pytest.fixture
def client(console):
    with Client() as client:
        yield client


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        give_up = pytest.fail if os.environ.get("THREADLE_TEST_ALL") else pytest.skip
        give_up("chromium is not on PATH; use tests/run")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, console):
    """A signed-in tab. A script error, a policy breach or a foreign request fails the test."""
    faults = []

    def check_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith(f"{console.url}/"):
            faults.append(request.url)

    with browser.new_context(base_url=console.url, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_message)
        page.on("request", check_request)
        page.goto(console.link)
        page.wait_for_selector(READY)
        yield page
    assert faults == []


@pytest.fixture
def replica(stopped_server, spawn):
    """Starts `threadle-console` in front of the server."""

    def start(address="127.0.0.1:0"):
        options = ["--http", address, "--thread-url", f"http://{stopped_server.address}"]
        return Console.of(spawn(CONSOLE, *options), stopped_server.data)

    return start
