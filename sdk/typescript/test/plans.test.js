import assert from "node:assert/strict";
import { workflowFromText } from "threadle";
import { collect, test } from "./harness.js";

const FAILING = `
name: p
tasks:
  a: { prompt: "{{ input }}" }
  b: { prompt: "{% assign nothing = tasks.a %}" }
`;

test("a plan is started, resumed, cancelled and deleted", async ({ client }) => {
  const { plans } = client;
  const { id } = await plans.start(workflowFromText(FAILING), "Go.", { agent: "rehearsal" });
  const { state, tasks } = await plans.join(id);
  assert.deepEqual([state, ...tasks.map((task) => task.state)], ["failed", "finished", "failed"]);
  assert.equal((await plans.resume(id)).state, "running");
  assert.equal((await plans.join(id)).tasks[0].threadId, tasks[0].threadId);
  await plans.cancel(id);
  assert.equal((await plans.get(id)).state, "cancelled");
  assert.equal((await collect(plans.list()))[0].id, id);
  await plans.delete(id);
  assert.deepEqual(await collect(plans.list()), []);
  await assert.rejects(client.get(tasks[0].threadId), { reason: "THREAD_NOT_FOUND" });
});

test("a goal is solved", async ({ client: { plans } }) => {
  const options = { agent: "rehearsal", adaptive: true, maxIterations: 2 };
  const plan = await plans.join((await plans.solve("Explain leases.", options)).id);
  assert.deepEqual([plan.state, plan.iterations, plan.score], ["ended", 1, 1]);
});
