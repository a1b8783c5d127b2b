from threadle import workflow_from_file


def test_workers_in_two_languages_need_each_others_results(example, spawn):
    folder, client = example("plans/exchange")
    spawn(folder / "buyer.py")
    spawn("node", folder / "dist/seller.js")
    plan = client.join_plan(client.start_plan(workflow_from_file(folder / "plan.yaml")).id)

    assert plan.state == "ended", plan.reason
    assert [client.step(task.step_id).body for task in plan.tasks] == [
        "Ordered 12 for 48.",
        "Quoted 4 each for 12.",
    ]
