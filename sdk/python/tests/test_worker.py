import asyncio
import queue
import threading

import pytest
from grpc import StatusCode

from harness import PATIENCE, REVIEW, team, until
from threadle import (
    Activity,
    AsyncClient,
    PermanentError,
    Reply,
    Session,
    ThreadleError,
    Usage,
    Worker,
)

ODD = "\ufeff\x00 🧵 e\u0301 \u202e \u2028 \U0010ffff 語\r\n---\n{{ x }} \\ \"'"


def recording(turns, handler=team):
    def record(turn):
        turns.append(turn)
        return handler(turn)

    return record


def test_a_plain_function_serves_a_loop_and_is_sent_only_what_is_new(client, serve):
    serve(recording(turns := []))
    thread = client.run(REVIEW, "Explain leases", labels={"rounds": "2"})

    assert (thread.state, thread.output) == ("ended", {"$status": "approved"})
    assert [(turn.role, turn.step_number, turn.role_turns) for turn in turns] == [
        ("writer", 1, 0),
        ("reviewer", 2, 0),
        ("writer", 3, 1),
        ("reviewer", 4, 1),
    ]
    first, _, again, _ = turns
    assert (first.kind, first.thread_id, first.agent) == ("step", thread.id, "team")
    assert "Explain leases" in first.prompt and "Explain leases" not in again.prompt
    assert "Write the text." in first.instructions and not again.instructions
    assert first.schema and not again.schema
    assert (first.previous_output, again.previous_output) == ({}, {"$status": "rejected"})
    assert first.session_id == again.session_id


def test_an_async_worker_takes_many_turns_at_once_beside_an_async_client(server):
    async def main():
        together = asyncio.Barrier(20)

        async def handler(turn):
            await together.wait()
            assert len(await turn.history()) >= 2 * turn.role_turns
            return team(turn)

        worker = Worker("team", handler, concurrency=20)
        serving = asyncio.create_task(worker.serve())
        async with AsyncClient() as client:
            runs = [client.run(REVIEW, "go", labels={"rounds": "2"}) for _ in range(20)]
            threads = await asyncio.gather(*runs)
            assert {(thread.state, thread.step_count) for thread in threads} == {("ended", 4)}
            assert [step.number async for step in client.steps(threads[0].id)] == [4, 3, 2, 1]
        worker.drain()
        await serving

    asyncio.run(main())


def test_text_and_progress_reach_the_caller_and_usage_is_counted(client, serve):
    shown = threading.Event()

    def handler(turn):
        turn.progress("thinking")
        turn.stream("hel")
        turn.stream("lo.")
        assert shown.wait(PATIENCE)
        return Reply({"$status": "drafted"}, "hello.", Usage(input_tokens=7, output_tokens=2))

    def on_event(event):
        if isinstance(event, Activity):
            seen[event.kind] = seen.get(event.kind, "") + event.text
            if event.text.endswith("."):
                shown.set()

    serve(handler)
    seen = {}
    thread = client.run(REVIEW, "go", until_role="reviewer", on_event=on_event)
    assert seen == {"progress": "thinking", "text": "hello."}
    assert thread.usage == Usage(7, 2)


def test_a_poke_continues_the_session_and_can_read_its_history(client, serve):
    def handler(turn):
        if not turn.is_poke:
            return team(turn)
        history.extend(turn.history())
        return Reply({"$status": "drafted"}, turn.prompt)

    serve(handler)
    history = []
    thread = client.start(REVIEW, "Explain leases", labels={"rounds": "2"})
    before = client.step(client.execute(thread.id, 3).head)
    after = client.step(client.poke(thread.id, "Shorter, please").head)

    assert (after.revises, after.session_id) == (before.id, before.session_id)
    assert "Shorter, please" in after.body
    spoken = [message for message in history if message.role != "system"]
    assert [message.role for message in spoken] == ["user", "assistant"] * 2
    assert "Explain leases" in spoken[0].content
    assert "draft 1" in spoken[1].content and "draft 2" in spoken[3].content


def test_a_question_goes_to_its_handler_and_changes_nothing(client, serve):
    serve(on_question=lambda turn: f"{turn.kind} on step {turn.step_number}: {turn.prompt}")
    thread = client.run(REVIEW, "go")
    answer = client.ask(thread.head, "Why approve?")

    assert (answer.agent, answer.method) == ("team", "fork")
    assert answer.answer.startswith("question on step 2") and "Why approve?" in answer.answer
    assert client.get(thread.id) == thread


def test_without_a_handler_another_agent_answers_from_the_transcript(client, serve):
    serve(recording(turns := []))
    thread = client.run(REVIEW, "go", until_role="reviewer")
    answer = client.ask(thread.head, "Why?")

    assert (answer.agent, answer.method) == ("echo", "transcript")
    assert "draft 1" in answer.answer
    assert len(turns) == 1


def test_state_is_forked_before_the_first_turn_and_cleaned_up_on_delete(client, serve):
    calls, closed = [], []

    async def on_fork(turn):
        calls.append((turn.forked_from, turn.tip))

    serve(recording(calls), on_fork=on_fork, on_cleanup=closed.append)
    draft = client.step(client.run(REVIEW, "go", until_role="reviewer").head)
    fork = client.fork(draft.id)
    calls.clear()
    client.poke(fork.id, "Again")

    forked, turn = calls
    assert forked == (draft.session_id, draft.id)
    assert turn.session_id != draft.session_id
    client.delete(fork.id)
    assert until(lambda: closed) == [Session("team", turn.session_id)]


@pytest.mark.parametrize("error", [OSError("disk \udcff on fire"), StopIteration("on fire")])
def test_an_exception_is_retried_under_one_turn_id_and_then_suspends(client, serve, error):
    def fail(turn):
        raise error

    serve(recording(turns := [], fail))
    thread = client.run(REVIEW, "go")

    assert thread.state == "suspended" and type(error).__name__ in thread.reason
    assert [turn.attempt for turn in turns] == [1, 2, 3]
    assert len({turn.id for turn in turns}) == 1


def test_a_permanent_error_suspends_at_once_and_threads_resume_in_bulk(client, serve):
    def handler(turn):
        if broken:
            raise PermanentError(turn.labels["fault"])
        return team(turn)

    broken = True
    serve(recording(turns := [], handler))
    faults = ["no quota", "no quota", "bad key"]
    *quota, other = [client.run(REVIEW, "go", labels={"fault": fault}) for fault in faults]
    assert len(turns) == 3

    broken = False
    assert sorted(client.resume_all(reason="QUOTA")) == sorted(thread.id for thread in quota)
    assert [client.join(thread.id).state for thread in quota] == ["ended", "ended"]
    assert [thread.id for thread in client.threads(state="suspended")] == [other.id]
    assert client.resume(other.id).state == "ended"


def test_a_handler_that_returns_nothing_is_told_what_to_return(client, serve):
    serve(lambda turn: None)
    assert "must return a str or a Reply" in client.run(REVIEW, "go").reason


def test_a_reply_that_does_not_fit_comes_back_for_repair(client, serve):
    serve(lambda turn: Reply({"$status": "drafted" if turn.rejected else "lost"}, turn.rejected))
    assert "lost" in client.step(client.run(REVIEW, "go", until_role="reviewer").head).body


@pytest.mark.parametrize("style", ["plain", "async"])
def test_stopping_a_thread_cancels_its_handler_and_frees_its_place(client, serve, style):
    log = queue.Queue()

    def plain(turn):
        if "hang" in turn.labels:
            log.put("began")
            turn.wait_cancelled(PATIENCE)
            log.put("cancelled" if turn.cancelled else "timed out")
        return team(turn)

    async def coroutine(turn):
        if "hang" in turn.labels:
            log.put("began")
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                log.put("cancelled")
                raise
        return team(turn)

    serve(plain if style == "plain" else coroutine)
    thread = client.run(REVIEW, "go", labels={"hang": "yes"}, detach=True)
    assert log.get(timeout=PATIENCE) == "began"
    stopped = client.stop(thread.id)

    assert log.get(timeout=PATIENCE) == "cancelled"
    assert (stopped.state, stopped.step_count) == ("idle", 0)
    assert client.run(REVIEW, "go").state == "ended"


def test_a_pattern_admits_a_new_name_and_a_thread_waits_for_it(client, serve):
    thread = client.run(REVIEW, "go", agent="guest-7", detach=True)
    assert "guest-7" in until(lambda: client.get(thread.id).waiting_for)
    serve(agents=["guest-6", "guest-7"])
    assert client.join(thread.id).state == "ended"


def test_a_refused_worker_gives_up(server):
    with pytest.raises(ThreadleError) as refused:
        Worker("stranger", team).run()
    assert refused.value.reason == "NOT_A_WORKER"
    with pytest.raises(ThreadleError) as refused:
        Worker("team", team, token="not-the-token").run()
    assert refused.value.code == StatusCode.UNAUTHENTICATED


def test_large_and_odd_text_and_exact_numbers_make_the_round_trip(client, serve):
    text = f"<{ODD}{'語' * 2_000_000}{ODD}>"
    data = {"z": ODD, "big": 2**63 + 1, "a": [0.1, None]}
    reply = Reply({"$status": "drafted", "data": data}, text)
    serve(recording(turns := [], lambda turn: reply if turn.role == "writer" else team(turn)))
    _, draft = client.steps(client.run(REVIEW, text).id)

    arrived, stored = text in turns[0].prompt, draft.body == text
    assert arrived and stored
    assert list(draft.output["data"].items()) == list(data.items())
    assert turns[1].previous_output["data"] == data
