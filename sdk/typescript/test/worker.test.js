import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { PermanentError, Worker } from "threadle";
import { collect, drafted, REVIEW, team, test, until } from "./harness.js";

const ODD = "\ufeff\0 🧵 e\u0301 \u202e \u2028 \u{10ffff} 語\r\n---\n{{ x }} \\ \"'";
const ONE_STEP = { untilRole: "reviewer" };

test("a function serves a loop and is sent only what is new", async ({ client, serve, turns }) => {
  serve();
  const thread = await client.run(REVIEW, "Explain leases", { labels: { rounds: "2" } });

  assert.deepEqual([thread.state, thread.output], ["ended", { $status: "approved" }]);
  assert.deepEqual(
    turns.map((turn) => `${turn.role} ${turn.stepNumber} ${turn.roleTurns}`),
    ["writer 1 0", "reviewer 2 0", "writer 3 1", "reviewer 4 1"],
  );
  const [first, , again] = turns;
  assert.deepEqual([first.kind, first.threadId, first.agent], ["step", thread.id, "team"]);
  assert.match(first.prompt, /Explain leases/);
  assert.doesNotMatch(again.prompt, /Explain leases/);
  assert.match(first.instructions, /Write the text/);
  assert.notDeepEqual(first.schema, {});
  assert.deepEqual([again.instructions, again.schema], ["", {}]);
  assert.deepEqual([first.previousOutput, again.previousOutput], [{}, { $status: "rejected" }]);
  assert.equal(first.sessionId, again.sessionId);
});

test("a worker takes many turns at once", async ({ client, serve, turns }) => {
  serve(async (turn) => (await until(() => turns.length >= 20), team(turn)), { concurrency: 20 });
  const threads = await Promise.all(Array.from({ length: 20 }, () => client.run(REVIEW, "go")));
  assert.deepEqual(new Set(threads.map((thread) => thread.state)), new Set(["ended"]));
});

test("text and progress reach the caller, and usage is counted", async ({ client, serve }) => {
  const seen = { text: "", progress: "" };
  serve(async (turn) => {
    turn.progress("thinking");
    turn.stream("hel");
    turn.stream("lo.");
    await until(() => seen.text.endsWith("."));
    return { ...drafted("hello."), usage: { inputTokens: 7, outputTokens: 2 } };
  });
  const onEvent = (event) => event.type in seen && (seen[event.type] += event.text);
  const thread = await client.run(REVIEW, "go", { ...ONE_STEP, onEvent });

  assert.deepEqual(seen, { text: "hello.", progress: "thinking" });
  assert.deepEqual(thread.usage, { inputTokens: 7, outputTokens: 2, cachedTokens: 0 });
});

test("a poke continues the session and can read its history", async ({ client, serve }) => {
  let history;
  serve(async (turn) => {
    if (!turn.isPoke) return team(turn);
    history = await turn.history();
    return drafted(turn.prompt);
  });
  const { id } = await client.start(REVIEW, "Explain leases", { labels: { rounds: "2" } });
  const before = await client.step((await client.execute(id, { count: 3 })).head);
  const after = await client.step((await client.poke(id, "Shorter, please")).head);

  assert.deepEqual([after.revises, after.sessionId], [before.id, before.sessionId]);
  assert.match(after.body, /Shorter, please/);
  const spoken = history.filter(({ role }) => role !== "system");
  assert.equal(spoken.map(({ role }) => role).join(), "user,assistant,user,assistant");
  assert.match(spoken.map(({ content }) => content).join(), /Explain leases.*draft 1.*draft 2/s);
});

test("a question goes to its handler and changes nothing", async ({ client, serve }) => {
  serve(team, { onQuestion: (turn) => `${turn.kind} on step ${turn.stepNumber}: ${turn.prompt}` });
  const { id, head } = await client.run(REVIEW, "go");
  const before = await client.get(id);
  const { agent, method, answer } = await client.ask(head, "Why approve?");

  assert.deepEqual([agent, method], ["team", "fork"]);
  assert.match(answer, /^question on step 2.*Why approve\?/s);
  assert.deepEqual(await client.get(id), before);
});

test("without a handler another agent answers from the transcript", async (stage) => {
  stage.serve();
  const { head } = await stage.client.run(REVIEW, "go", ONE_STEP);
  const { agent, method, answer } = await stage.client.ask(head, "Why?");

  assert.deepEqual([agent, method, stage.turns.length], ["echo", "transcript", 1]);
  assert.match(answer, /draft 1/);
});

test("state is forked before the first turn and cleaned up on delete", async (stage) => {
  const { client, turns } = stage;
  const forks = [];
  let closed;
  stage.serve(team, {
    onFork: (turn) => forks.push([turn.forkedFrom, turn.tip, turns.length]),
    onCleanup: (session) => (closed = session),
  });
  const draft = await client.step((await client.run(REVIEW, "go", ONE_STEP)).head);
  const fork = await client.fork(draft.id);
  await client.poke(fork.id, "Again");

  assert.deepEqual(forks, [[draft.sessionId, draft.id, 1]]);
  assert.notEqual(turns[1].sessionId, draft.sessionId);
  await client.delete(fork.id);
  assert.deepEqual(await until(() => closed), { agent: "team", sessionId: turns[1].sessionId });
});

test("an error is retried under one turn id and then suspends", async (stage) => {
  const reported = [];
  stage.serve(() => Promise.reject(new Error("disk on fire")), {
    onError: (error) => reported.push(error),
  });
  const thread = await stage.client.run(REVIEW, "go");

  assert.equal(thread.state, "suspended");
  assert.match(thread.reason, /disk on fire/);
  assert.equal(stage.turns.map((turn) => turn.attempt).join(), "1,2,3");
  assert.equal(new Set(stage.turns.map((turn) => turn.id)).size, 1);
  assert.equal(reported.length, 3);
});

test("a permanent error suspends at once, and threads resume in bulk", async (stage) => {
  const { client } = stage;
  let broken = true;
  stage.serve((turn) => {
    if (broken) throw new PermanentError(turn.labels.fault);
    return team(turn);
  });
  const run = async (fault) => (await client.run(REVIEW, "go", { labels: { fault } })).id;
  const [other, ...quota] = await Promise.all(["bad key", "no quota", "no quota"].map(run));
  assert.equal(stage.turns.length, 3);

  broken = false;
  assert.deepEqual((await client.resumeAll({ reason: "QUOTA" })).sort(), quota.sort());
  for (const id of quota) assert.equal((await client.join(id)).state, "ended");
  const suspended = await collect(client.threads({ state: "suspended" }));
  assert.equal(suspended.map(({ id }) => id).join(), other);
  assert.equal((await client.resume(other)).state, "ended");
});

test("a reply that cannot be sent fails only its own turn", async ({ client, serve }) => {
  const replies = [undefined, { ...drafted(""), usage: { inputTokens: 1.5 } }];
  serve(() => replies.shift());
  assert.match((await client.run(REVIEW, "go")).reason, /must return a string/);
  assert.match((await client.run(REVIEW, "go")).reason, /whole numbers/);
});

test("a reply that does not fit comes back for repair", async ({ client, serve }) => {
  serve((turn) => (turn.rejected ? drafted(turn.rejected) : { output: { $status: "lost" } }));
  const { head } = await client.run(REVIEW, "go", ONE_STEP);
  assert.match((await client.step(head)).body, /lost/);
});

test("stopping a thread aborts its handler and frees its place", async (stage) => {
  const { client, turns } = stage;
  stage.serve((turn) => {
    return turn.labels.hang
      ? once(new EventEmitter(), "never", { signal: turn.signal })
      : team(turn);
  });
  const { id } = await client.run(REVIEW, "go", { labels: { hang: "yes" }, detach: true });
  await until(() => turns.length);
  const stopped = await client.stop(id);

  await until(() => turns[0].signal.aborted);
  assert.deepEqual([stopped.state, stopped.stepCount], ["idle", 0]);
  assert.equal((await client.run(REVIEW, "go")).state, "ended");
});

test("a pattern admits a new name, and a thread waits for it", async ({ client, serve }) => {
  const { id } = await client.run(REVIEW, "go", { agent: "guest-7", detach: true });
  assert.match(await until(async () => (await client.get(id)).waitingFor), /guest-7/);
  serve(team, { agents: ["guest-6", "guest-7"] });
  assert.equal((await client.join(id)).state, "ended");
});

test("a refused worker gives up", async () => {
  await assert.rejects(new Worker("stranger", team).run(), { reason: "NOT_A_WORKER" });
  const impostor = new Worker("team", team, { token: "not-the-token" });
  await assert.rejects(impostor.run(), { code: "UNAUTHENTICATED" });
});

test("large and odd text and exact numbers make the round trip", async (stage) => {
  const text = `<${ODD}${"語".repeat(2_000_000)}${ODD}>`;
  const data = { z: ODD, big: 2n ** 63n + 1n, a: [0.1234567890123456, null] };
  const reply = { output: { $status: "drafted", data }, body: text };
  stage.serve((turn) => (turn.role === "writer" ? reply : team(turn)));
  const { id } = await stage.client.run(REVIEW, text);
  const [, draft] = await collect(stage.client.steps(id));

  assert.ok(stage.turns[0].prompt.includes(text), "the prompt changed");
  assert.ok(draft.body === text, "the body changed");
  assert.deepEqual(Object.entries(draft.output.data), Object.entries(data));
  assert.deepEqual(stage.turns[1].previousOutput.data, data);
});
