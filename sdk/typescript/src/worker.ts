/** A worker: it keeps a stream to the gateway open, and leaves without dropping a turn. */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Handler, Handlers, OptionalHandlers } from "./assignment.js";
import { backoff, Connection } from "./connection.js";
import { Endpoint, type ConnectOptions } from "./endpoint.js";
import { ThreadleError, type Code } from "./errors.js";
import type { Hello } from "./generated/threadle/v1/worker.js";
import { readMessages, type Reading } from "./on-message.js";
import { WorkStream } from "./stream.js";
import type { Reply } from "./turn.js";

export interface WorkerOptions extends ConnectOptions, OptionalHandlers {
  /** How many turns it takes at once. One by default. */
  concurrency?: number;
  /**
   * Handles the messages in the agents' mailboxes. What it returns for a request, unless
   * `undefined`, is the reply. An error refuses the message.
   */
  onMessage?: Reading["onMessage"];
  /** Has `onMessage` also get the broadcasts whose topics match, such as `task.*`. */
  topics?: string | string[];
  /** Told of a handler's error and of a lost connection. By default they go to standard error. */
  onError?: (error: unknown) => void;
}

const SIGNALS = ["SIGINT", "SIGTERM"] as const;
// Connecting again cannot cure these: the token or the config must change.
const FATAL: Code[] = [
  "UNAUTHENTICATED",
  "PERMISSION_DENIED",
  "FAILED_PRECONDITION",
  "INVALID_ARGUMENT",
  "UNIMPLEMENTED",
];

/** Serves the turns of one or more agents with `handler`. */
export class Worker {
  readonly #endpoint: Endpoint;
  readonly #hello: Hello;
  readonly #handlers: Handlers;
  readonly #reading: Reading | undefined;
  readonly #stopping = new AbortController();
  #stream: WorkStream | undefined;

  constructor(agents: string | string[], handler: Handler<Reply>, options: WorkerOptions = {}) {
    const { concurrency = 1, onQuestion, onFork, onCleanup, onError = log } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency >= 2 ** 32) {
      throw new RangeError("concurrency must be a whole number, and at least 1");
    }
    this.#endpoint = new Endpoint(options);
    this.#hello = { agents: [agents].flat(), concurrency, answersQuestions: Boolean(onQuestion) };
    this.#handlers = { onTurn: handler, onQuestion, onFork, onCleanup, onError };
    const { onMessage, topics = [] } = options;
    this.#reading = onMessage && { onMessage, onError, topics: [topics].flat(), concurrency };
  }

  /** Serves until SIGTERM or SIGINT, then drains. A second signal ends the process. */
  async run(): Promise<void> {
    const forget = (): void => SIGNALS.forEach((signal) => process.off(signal, onSignal));
    const onSignal = (): void => {
      forget();
      this.drain();
    };
    SIGNALS.forEach((signal) => process.on(signal, onSignal));
    await this.serve().finally(forget);
  }

  /** Takes no more turns, and has `run` or `serve` resolve once those in hand are answered. */
  drain(): void {
    this.#stopping.abort();
    this.#stream?.drain();
  }

  /** Serves until `drain`, and leaves signals alone. Rejects if the server refuses the worker. */
  async serve(): Promise<void> {
    const [reading, { signal }] = [this.#reading, this.#stopping];
    const parts = [this.#serveTurns()];
    if (reading) {
      setMaxListeners(0, signal);
      parts.push(
        ...this.#hello.agents.map((name) => readMessages(this.#endpoint, name, reading, signal)),
      );
    }
    // A refusal of one part winds up the others.
    await Promise.all(parts).catch(() => (this.drain(), Promise.allSettled(parts)));
    await Promise.all(parts);
  }

  async #serveTurns(): Promise<void> {
    const { signal } = this.#stopping;
    for (let failures = 0; !signal.aborted; failures++) {
      const connection = new Connection(this.#endpoint);
      this.#stream = new WorkStream(connection, this.#handlers, this.#hello);
      const cause = await this.#stream.ended;
      connection.close();
      if (!cause) return;
      if (FATAL.includes(cause.code)) throw cause;
      if (this.#stream.welcomed) failures = 0;
      if (failures === 0) this.#handlers.onError(cause);
      await sleep(backoff(failures), undefined, { signal }).catch(() => {});
    }
  }
}

function log(error: unknown): void {
  const lost = error instanceof ThreadleError && error.code === "UNAVAILABLE";
  console.error(lost ? `no connection to Threadle, retrying: ${error.message}` : error);
}
