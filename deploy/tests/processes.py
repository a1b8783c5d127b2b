"""Programs that end with the test, and containers without a container engine.

A container is a Bubblewrap sandbox: read-only, not root, and with only the programs that the
Dockerfile installs beside the system's. All of them share the tests' own network.
"""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("THREADLE_BIN", ROOT / "target/debug/threadle")).parent
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
PATIENCE = 300


def until(what, look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


def attempt(*command, **options):
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    def __init__(self, *command):
        self.name = " ".join(map(str, command))[-200:]
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self._child = subprocess.Popen(list(map(str, command)), stdout=self._log, stderr=self._log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.kill()
        self._child.wait()
        # pytest shows this only for a test that failed.
        print(f"-- {self.name}\n{self.log()[-3000:]}")
        self._log.close()

    def log(self):
        return Path(self._log.name).read_text()

    def wait_for(self, what, look):
        def look_while_alive():
            assert self._child.poll() is None, f"{self.name} ended:\n{self.log()[-3000:]}"
            return look()

        return until(what, look_while_alive)

    def terminate(self):
        """Sends SIGTERM to the program in a sandbox, and returns its exit code."""
        sandbox = self._child.pid
        os.kill(int(Path(f"/proc/{sandbox}/task/{sandbox}/children").read_text()), signal.SIGTERM)
        return self._child.wait(PATIENCE)


def unprivileged(*command):
    """PostgreSQL refuses to run as root."""
    sandbox = "bwrap --die-with-parent --dev-bind / / --unshare-user --uid 65534 --gid 65534"
    return [*sandbox.split(), *command]


class Image:
    """Stands for the Dockerfile's image, on a network where `hosts` all name this machine."""

    user = int(re.search(r"^USER (\d+)", DOCKERFILE, re.M)[1])

    def __init__(self, folder, hosts):
        self._etc = Path(tempfile.mkdtemp(dir=folder))
        (self._etc / "hosts").write_text(f"127.0.0.1 localhost {' '.join(hosts)}\n")
        (self._etc / "nsswitch.conf").write_text("hosts: files\n")

    def command(self, arguments, environment, mounts, user=user):
        """`mounts` has a source, a target and whether it is read-only, for each."""
        words = ["bwrap", "--die-with-parent", "--unshare-user", "--uid", user, "--gid", user]
        words += ["--cap-drop", "ALL", "--dev", "/dev", "--clearenv"]
        for folder in ["/usr", "/bin", "/lib", "/lib64", "/proc", "/sys"]:
            words += ["--ro-bind-try", folder, folder]
        for file in self._etc.iterdir():
            words += ["--ro-bind", file, f"/etc/{file.name}"]
        words += ["--tmpfs", "/usr/local/bin", "--dir", "/workspace", "--chdir", "/workspace"]
        for built, name in re.findall(r"target/release/(\S+) /programs/(\S+)", DOCKERFILE):
            words += ["--ro-bind", BUILT / built, f"/usr/local/bin/{name}"]
        for name in re.search(r"for name in ([a-z ]+); do ln -s threadle ", DOCKERFILE)[1].split():
            words += ["--symlink", "threadle", f"/usr/local/bin/threadle-{name}"]
        for source, target, is_read_only in mounts:
            words += ["--ro-bind" if is_read_only else "--bind", source, target]
        own = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp"}
        for name, value in {**own, **environment}.items():
            words += ["--setenv", name, value]
        return [*words, "--remount-ro", "/", *arguments]
