/** The reviewer: it sends a summary back until it is short enough. */

import { Worker, type Reply, type Turn } from "threadle";

const limit = 100;

function review(turn: Turn): Reply {
  const text = String(turn.previousOutput.text);
  return [...text].length > limit
    ? { output: { $status: "too_long", limit }, body: "It is too long." }
    : { output: { $status: "approved", text }, body: "It fits." };
}

await new Worker("reviewer", review).run();
