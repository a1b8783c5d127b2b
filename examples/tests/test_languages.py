from pathlib import Path

from harness import PATIENCE, until
from threadle import workflow_from_file


def test_go_runs_a_thread_from_stubs_alone_across_a_restart(
    example, spawn, provided, stopped_server
):
    programs = Path(provided("THREADLE_TEST_GO_BIN"))
    folder, client = example("go")
    go_client = spawn(programs / "client", folder / "count.yaml", "word " * 1000)
    thread = until(lambda: next(client.threads(), None))
    stopped_server.kill()
    spawn(programs / "worker")
    stopped_server.start()

    assert go_client.wait(PATIENCE) == 0
    words = client.get(thread.id).output["words"]
    assert 1000 <= words < 1100
    assert go_client.line() == f'counter "{words} words."'
    assert go_client.line() == f"ended {thread.id}"


def test_one_workflow_is_served_in_three_languages(example, spawn, provided):
    programs = Path(provided("THREADLE_TEST_GO_BIN"))
    folder, client = example("three-languages")
    spawn(folder / "writer.py")
    spawn("node", folder / "dist/reviewer.js")
    spawn(programs / "worker")
    thread = client.run(workflow_from_file(folder / "summary.yaml"), "Summarise the article.")

    steps = list(client.steps(thread.id))[::-1]
    assert [(step.agent, step.status) for step in steps] == [
        ("writer", "drafted"),
        ("reviewer", "too_long"),
        ("writer", "drafted"),
        ("reviewer", "approved"),
        ("counter", "counted"),
    ]
    summary = steps[3].output["text"]
    assert summary.startswith("A lease is a lock") and len(summary) <= 100
    assert (thread.state, thread.output["words"]) == ("ended", len(summary.split()))
