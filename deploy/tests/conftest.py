"""The deployments listen on their real ports, so tests/run gives these tests their own network."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from processes import Process, attempt, run, unprivileged


@pytest.fixture(scope="session", autouse=True)
def network():
    if not os.environ.get("THREADLE_TEST_OWN_NETWORK"):
        pytest.skip("use `tests/run deploy`")
    run("ip", "link", "set", "lo", "up")


@pytest.fixture
def postgres(tmp_path):
    """Starts a new PostgreSQL, whose database `threadle` asks for a password."""
    programs, data = Path(os.environ["THREADLE_TEST_POSTGRES"]), tmp_path / "postgres"

    @contextmanager
    def start(user, password, *settings):
        (tmp_path / "password").write_text(password)
        login = ["-U", user, "--pwfile", tmp_path / "password", "--auth-host=scram-sha-256"]
        run(*unprivileged(programs / "initdb", "-D", data, "-E", "UTF8", "--no-sync", *login))
        flags = [f"--{setting}" for setting in settings]
        with Process(*unprivileged(programs / "postgres", "-D", data, "-k", "", *flags)) as server:
            create = [programs / "createdb", "-h", "127.0.0.1", "-U", user, user]
            environment = {**os.environ, "PGPASSWORD": password}
            server.wait_for("PostgreSQL", lambda: attempt(*create, env=environment).returncode == 0)
            yield

    return start
