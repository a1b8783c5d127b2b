import pytest

from threadle import ThreadleError, workflow_from_text

FAILING = """
name: p
tasks:
  a: { prompt: "{{ input }}" }
  b: { prompt: "{% assign nothing = tasks.a %}" }
"""


def test_a_plan_is_started_resumed_cancelled_and_deleted(client):
    started = client.start_plan(workflow_from_text(FAILING), "Go.", agent="rehearsal")
    plan = client.join_plan(started.id)
    assert (plan.state, [task.state for task in plan.tasks]) == ("failed", ["finished", "failed"])
    assert client.resume_plan(plan.id).state == "running"
    assert client.join_plan(plan.id).tasks[0].thread_id == plan.tasks[0].thread_id
    assert client.cancel_plan(plan.id).state == client.get_plan(plan.id).state == "cancelled"
    assert [listed.id for listed in client.plans()] == [plan.id]
    client.delete_plan(plan.id)
    assert [*client.plans()] == [*client.threads()] == []
    with pytest.raises(ThreadleError, match="no tasks"):
        client.start_plan(workflow_from_text("name: p\ntasks: {}"))


def test_a_goal_is_solved(client):
    started = client.solve("Explain leases.", agent="rehearsal", adaptive=True, max_iterations=2)
    plan = client.join_plan(started.id)
    assert (plan.state, plan.iterations, plan.message.score) == ("ended", 1, 1)
    assert "rehearsal" in plan.result
