import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { Client } from "threadle";
import { collect, REVIEW, Stage, test, until } from "./harness.js";

for (const [fate, signal] of Object.entries({ killed: "SIGKILL", frozen: "SIGSTOP" })) {
  test(`calls spread over replicas and leave one that is ${fate}`, async (stage) => {
    // The same token and a store of its own, so its threads show who was called.
    const other = new Stage();
    await other.prepare();
    cpSync(join(stage.folder, "data/token"), join(other.folder, "data/token"));
    const both = new Client({ server: `${stage.address}, localhost:${other.port}` });
    const ids = async ({ client }) => (await collect(client.threads())).map(({ id }) => id);
    try {
      await other.start();
      await until(async () => {
        await both.start(REVIEW, "go");
        return (await ids(stage)).length > 0 && (await ids(other)).length > 0;
      });
      other.server.kill(signal);
      for (let calls = 0; calls < 4; calls++) {
        const { id } = await both.start(REVIEW, "go");
        assert.ok((await ids(stage)).includes(id));
      }
    } finally {
      both.close();
      await other.close();
    }
  });
}

test(
  "a list with TLS for only some replicas is refused",
  () => {
    assert.throws(() => new Client({ server: "https://127.0.0.1:1,127.0.0.1:2" }), /for all/);
  },
  { start: false },
);
