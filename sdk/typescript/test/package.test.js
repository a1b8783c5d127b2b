import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, test } from "./harness.js";

const SDK = join(ROOT, "sdk/typescript");
const PROGRAM = `
  import { Client, Worker, workflowFromFile } from "threadle";
  import { Usage } from "threadle/v1/types";

  const worker = new Worker("team", (turn) => ({
    output: { $status: turn.role === "writer" ? "drafted" : "approved" },
    usage: Usage.create({ inputTokens: 3 }),
  }));
  const serving = worker.serve();
  const thread = await new Client().run(await workflowFromFile("review.yaml"), "go");
  // @ts-expect-error: no thread has this state.
  const done = thread.state === "done";
  console.log(thread.state, thread.usage?.inputTokens, done);
  worker.drain();
  await serving;
`;

test("the tarball installs, type-checks and runs outside the checkout", ({ folder }) => {
  const run = (command, ...args) =>
    execFileSync(command, args, { cwd: folder, encoding: "utf8", timeout: 150_000 }).trim();
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  writeFileSync(join(folder, "user.ts"), PROGRAM);

  const tarball = run("npm", "pack", "--silent", "--ignore-scripts", SDK);
  run("npm", "install", "--silent", "--ignore-scripts", "--prefer-offline", tarball);
  const options = ["--strict", "--module", "nodenext", "--types", "node", "--skipLibCheck"];
  run(join(SDK, "node_modules/.bin/tsc"), ...options, "user.ts");

  copyFileSync(join(ROOT, "sdk/testdata/review.yaml"), join(folder, "review.yaml"));
  assert.equal(run(process.execPath, "user.js"), "ended 6 false");
});
