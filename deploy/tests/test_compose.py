"""The Compose file, as Compose itself reads it, and the real programs as it would run them."""

import json
import os
import tempfile
from contextlib import ExitStack

from processes import ROOT, Image, Process, attempt, listens, run

SECRETS = {"THREADLE_TOKEN": "first", "WORKER_TOKEN": "second", "DATABASE_PASSWORD": "third"}
RENDER = ["docker-compose", "-f", ROOT / "deploy/compose.yaml", "--env-file", os.devnull, "config"]
BARE = {"PATH": os.environ["PATH"]}


def test_the_services_run_a_workflow_with_the_example_worker(postgres, tmp_path):
    services = json.loads(run(*RENDER, "--format=json", env=BARE | SECRETS))["services"]
    image = Image(tmp_path, services)

    def command(name, *arguments):
        service, mounts = services[name], []
        for volume in service.get("volumes", []) + [{"target": it} for it in service["tmpfs"]]:
            is_bound = volume.get("type") == "bind"
            source = volume["source"] if is_bound else tempfile.mkdtemp(dir=tmp_path)
            mounts.append((source, volume["target"], volume.get("read_only", False)))
        return image.command(arguments or service["command"], service["environment"], mounts)

    with ExitStack() as running:
        login = services["postgres"]["environment"]
        server = running.enter_context(Process(*command("threadle")))
        running.enter_context(Process(*command("worker")))
        running.enter_context(postgres(login["POSTGRES_USER"], login["POSTGRES_PASSWORD"]))
        running.enter_context(Process(*services["redis"]["command"], "--dir", tmp_path))
        for port in services["threadle"]["ports"]:
            assert port["host_ip"] == "127.0.0.1"
            server.wait_for("a published port", lambda port=port: listens(port["target"]))
        ready = ["curl", "-fs", "--noproxy", "*", "127.0.0.1:7470/readyz"]
        server.wait_for("the server", lambda: attempt(*ready).returncode == 0 and listens(6379))

        def threadle(line):
            words = ["threadle", "--json", "--server=127.0.0.1:7460", *line.split()]
            return json.loads(run(*command("threadle", *words)))

        workflow = (ROOT / "examples/review.yaml").read_text()
        write = "cat >review.yaml && threadle --server=127.0.0.1:7460 workflow add review.yaml"
        run(*command("threadle", "sh", "-c", write), input=workflow)
        thread = threadle("run review -p Explain")
        assert thread["output"] == {"$status": "approved", "verdict": "It reads well."}
        threadle("bus send --from a --to b 1")
        assert server.terminate() == 0


def test_a_missing_secret_is_named():
    result = attempt(*RENDER, env=BARE | SECRETS | {"THREADLE_TOKEN": ""})
    assert result.returncode != 0 and "THREADLE_TOKEN" in result.stderr
