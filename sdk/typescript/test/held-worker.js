// A worker that prints each turn's id, and replies once its standard input ends.
import { text } from "node:stream/consumers";
import { Worker } from "threadle";

async function hold(turn) {
  console.log(turn.id);
  await text(process.stdin);
  return { output: { $status: "drafted" }, body: "held" };
}

await new Worker("team", hold, { concurrency: 2 }).run();
