import shutil
import subprocess
import sys
import textwrap
from importlib.metadata import files

import threadle
from harness import ROOT


def test_the_tests_run_against_an_installed_wheel_with_stubs_for_every_proto():
    installed = {str(file) for file in files("threadle")}
    wanted = {f"threadle/v1/{proto.stem}_pb2.py" for proto in ROOT.glob("proto/threadle/v1/*")}
    assert wanted and wanted <= installed
    assert not threadle.__file__.startswith(str(ROOT / "sdk"))


def test_a_program_runs_a_workflow_with_nothing_from_the_checkout(server, serve, tmp_path):
    serve()
    shutil.copy(ROOT / "sdk/testdata/review.yaml", tmp_path)
    program = """
        import threadle

        thread = threadle.Client().run(threadle.workflow_from_file("review.yaml"), "go")
        print(thread.state, threadle.__file__)
    """
    isolated = [sys.executable, "-I", "-c", textwrap.dedent(program)]
    state, module = subprocess.check_output(isolated, cwd=tmp_path, text=True).split(maxsplit=1)
    assert state == "ended" and module.startswith(sys.prefix)


def test_a_users_type_checker_sees_the_types(tmp_path):
    program = """
        from threadle import AsyncTurn, Client, Reply, Worker

        async def review(turn: AsyncTurn) -> Reply:
            return Reply({"$status": "approved"}, (await turn.history())[0].content)

        Worker("reviewer", review, on_cleanup=print)
        count: int = Client().run("review", "go", max_steps=1).step_count
        answer: str = Client().chat("id", Client().get_plan("id").result).answer
        Client().run("review", "go", max_steps="one")
    """
    (tmp_path / "user.py").write_text(textwrap.dedent(program))
    mypy = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    report = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True).stdout
    assert report.startswith("user.py:10: error") and "Found 1 error" in report
