// The review loop's agent on the TypeScript SDK. It does the same work as the peers' agents.
import { createHash } from "node:crypto";
import { Worker } from "threadle";

const TEXT_BYTES = 2048;
const WORDS_PER_TEXT = 360;
const VOCABULARY_SIZE = 4096;

const shake = (seed, outputLength) =>
  createHash("shake128", { outputLength }).update(seed).digest();

const VOCABULARY = Array.from({ length: VOCABULARY_SIZE }, (_, number) => {
  const [length, ...letters] = shake(`word/${number}`, 10);
  return String.fromCharCode(...letters.slice(0, 3 + (length % 7)).map((n) => 97 + (n % 26)));
});

function answer(turn) {
  const started_ms = performance.timeOrigin + performance.now();
  const next = turn.role === "developer" ? "submitted" : "rejected";
  const $status = turn.stepNumber === Number(turn.labels.steps) ? "done" : next;
  const digest = shake(`${turn.threadId}/${turn.stepNumber - 1}`, 2 * WORDS_PER_TEXT);
  const wordAt = (_, i) => VOCABULARY[digest.readUInt16LE(2 * i) % VOCABULARY_SIZE];
  const body = Array.from({ length: WORDS_PER_TEXT }, wordAt).join(" ").slice(0, TEXT_BYTES);
  return { output: { $status, started_ms }, body };
}

await new Worker("agent", answer, { concurrency: 64 }).run();
