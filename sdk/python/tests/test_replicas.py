import signal

import pytest

from harness import REVIEW, Server, until
from threadle import Client, ThreadleError


@pytest.fixture
def other(server, tmp_path):
    """A server with the same token and a store of its own, so its threads show who was called."""
    (tmp_path / "other/data").mkdir(parents=True)
    other = Server(tmp_path / "other")
    (other.data / "token").write_text((server.data / "token").read_text())
    other.configure("")
    other.start()
    yield other
    other.kill()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_calls_spread_over_replicas_and_leave_one_that_is_gone(server, other, blow):
    with (
        Client(f"{server.address}, localhost:{other.port}") as both,
        Client(server.address) as first,
        Client(other.address) as second,
    ):
        until(lambda: both.start(REVIEW, "go") and [*first.threads()] and [*second.threads()])
        other.process.send_signal(blow)
        started = {both.start(REVIEW, "go").id for _ in range(4)}
        assert started <= {thread.id for thread in first.threads()}


def test_a_list_with_tls_for_only_some_replicas_is_refused():
    with pytest.raises(ThreadleError, match="for all"):
        Client("https://127.0.0.1:1,127.0.0.1:2")
