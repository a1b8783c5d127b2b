from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import REVIEW
from threadle import Client, ThreadleError


def test_statuses_are_read_filtered_and_taken_over(client):
    stuck = client.run(REVIEW, "Explain leases", agent="rehearsal", max_steps=1)
    done = client.run(REVIEW, "Explain locks", agent="rehearsal")
    status = client.status(stuck.id)
    assert (status.kind, status.state, status.goal) == ("thread", "blocked", "Explain leases")
    assert [it.id for it in client.statuses()] == [stuck.id]
    assert [it.id for it in client.statuses(search="LOCKS", all=True)] == [done.id]
    assert [it.id for it in client.statuses(state="finished", kind="thread")] == [done.id]
    assert [*client.statuses(kind="chat")] == []

    handoff = client.take_over(stuck.id, "Be brief", workflow=REVIEW)
    assert handoff.status.id == stuck.id and "Be brief" in handoff.text
    assert client.get(handoff.thread_id).state == "idle"
    assert client.session(client.take_over(done.id).session_id).state == "active"


def test_a_status_is_rewritten_only_by_an_agent_that_can(client, serve):
    report = '{"$status": "ok", "goal": "Leases", "progress": "Drafted", "answer": "Because"}'
    serve(on_question=lambda turn: report)
    thread = client.run(REVIEW, "Explain leases")
    status, answer = client.pull_status(thread.id, "Why?")
    assert (status.goal, answer) == ("Leases", "Because")
    with pytest.raises(ThreadleError, match="NO_ANSWERER"):
        client.refresh_status(thread.id)


def test_the_servers_own_secrets_are_hidden_in_plain_prose(stopped_server, monkeypatch):
    monkeypatch.setenv("LLAMA", "tulip7")
    monkeypatch.setenv("SHOP_PASSWORD", "blue cheese")
    monkeypatch.setenv("SORT_KEY", "and")
    stopped_server.configure('[providers.openai]\napi_key_env = "LLAMA"')
    stopped_server.start()
    with Client() as client:
        thread = client.start(REVIEW, "Try tulip7, and blue cheese")
        assert client.status(thread.id).goal == "Try [hidden], and [hidden]"


def test_lists_that_span_many_of_the_stores_pages_miss_and_repeat_nothing(client):
    name = client.add_workflow(REVIEW)
    stuck = client.run(name, "go", agent="rehearsal", max_steps=1, labels={"team": "a"})
    with ThreadPoolExecutor(32) as pool:
        ids = [*pool.map(lambda _: client.start(name, "go").id, range(2100))]
    listed = [it.id for it in client.statuses()]
    assert listed[0] == stuck.id and sorted(listed[1:]) == sorted(ids)
    for options in ({"reason": "LIMIT"}, {"workflow": name, "labels": {"team": "a"}}):
        assert [it.id for it in client.threads(**options)] == [stuck.id]
    assert [*client.threads(reason="limit", state="idle")] == []
