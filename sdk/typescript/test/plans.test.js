import assert from "node:assert/strict";
import { workflowFromText } from "threadle";
import { collect, test } from "./harness.js";

const FAILING = `
name: p
tasks:
  a: { prompt: "{{ input }}" }
  b: { prompt: "{% assign nothing = tasks.a %}" }
`;

test("a plan is started, resumed and cancelled", async ({ client: { plans } }) => {
  const { id } = await plans.start(workflowFromText(FAILING), "Go.", { agent: "rehearsal" });
  const { state, tasks } = await plans.join(id);
  assert.deepEqual([state, ...tasks.map((task) => task.state)], ["failed", "finished", "failed"]);
  assert.equal((await plans.resume(id)).state, "running");
  assert.equal((await plans.join(id)).tasks[0].threadId, tasks[0].threadId);
  await plans.cancel(id);
  assert.equal((await plans.get(id)).state, "cancelled");
  assert.equal((await collect(plans.list()))[0].id, id);
});

test("a goal is solved", async ({ client: { plans } }) => {
  const options = { agent: "rehearsal", adaptive: true, maxIterations: 2 };
  const plan = await plans.join((await plans.solve("Explain leases.", options)).id);
  assert.deepEqual([plan.state, plan.iterations, plan.score], ["ended", 1, 1]);
});
