import assert from "node:assert/strict";
import { collect, REVIEW, team, test } from "./harness.js";

test("statuses are read, filtered and taken over", async ({ client }) => {
  const { statuses } = client;
  const ids = async (filter) => (await collect(statuses.list(filter))).map(({ id }) => id);
  const stuck = await client.run(REVIEW, "Explain leases", { agent: "rehearsal", maxSteps: 1 });
  const done = await client.run(REVIEW, "Explain locks", { agent: "rehearsal" });
  const { kind, state, goal } = await statuses.get(stuck.id);
  assert.deepEqual([kind, state, goal], ["thread", "blocked", "Explain leases"]);
  assert.deepEqual(await ids(), [stuck.id]);
  assert.deepEqual(await ids({ search: "LOCKS", all: true }), [done.id]);
  assert.deepEqual(await ids({ state: "finished", kind: "thread" }), [done.id]);
  assert.deepEqual(await ids({ kind: "chat" }), []);

  const handoff = await statuses.takeOver(stuck.id, "Be brief", { workflow: REVIEW });
  assert.ok(handoff.status.id === stuck.id && handoff.text.includes("Be brief"));
  assert.equal((await client.get(handoff.threadId)).state, "idle");
  assert.equal(
    (await client.session((await statuses.takeOver(done.id)).sessionId)).state,
    "active",
  );
});

test("a status is rewritten only by an agent that can", async ({ client, serve }) => {
  const report = { $status: "ok", goal: "Leases", progress: "Drafted", answer: "Because" };
  serve(team, { onQuestion: () => JSON.stringify(report) });
  const { id } = await client.run(REVIEW, "Explain leases");
  const { status, answer } = await client.statuses.pull(id, "Why?");
  assert.deepEqual([status.goal, answer], ["Leases", "Because"]);
  await assert.rejects(client.statuses.refresh(id), { reason: "NO_ANSWERER" });
});
