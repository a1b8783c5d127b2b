/** Runs the user's functions for one turn or cleanup, and turns the outcome into one frame. */

import { inspect } from "node:util";
import { methodsOf, type Connection } from "./connection.js";
import { PermanentError } from "./errors.js";
import { StepServiceDefinition } from "./generated/threadle/v1/step.js";
import { Usage, type Note } from "./generated/threadle/v1/types.js";
import type {
  GatewayFrame,
  HumanAnswer,
  WorkerFrame,
  WorkerReply,
} from "./generated/threadle/v1/worker.js";
import { toJson } from "./json.js";
import { readMessage, type Message } from "./records.js";
import { Turn, type Link, type Reply, type Session } from "./turn.js";

const { listTurns } = methodsOf(StepServiceDefinition);

export type Handler<Result> = (turn: Turn) => Result | Promise<Result>;

export interface OptionalHandlers {
  /** Answers questions about the agents' steps, changing nothing. Without it a model does. */
  onQuestion?: Handler<string>;
  /** Runs before the first turn of a session that branches from another. */
  onFork?: Handler<unknown>;
  /** Runs when a session closes. */
  onCleanup?: (session: Session) => unknown;
}

export interface Handlers extends OptionalHandlers {
  onTurn: Handler<Reply>;
  onError: (error: unknown) => void;
}

export type Work = Extract<GatewayFrame["kind"], { $case: "turn" | "cleanup" }>;
export type Send = (assignmentId: number, kind: WorkerFrame["kind"]) => void;

export class Assignment implements Link {
  // Making one costs as much as the rest of a turn, so it waits until it is needed.
  #controller: AbortController | undefined;
  #finished = false;
  /** Who waits for each answer. A key is a place here, counted from 1. */
  readonly #askers: ((answer: string | undefined) => void)[] = [];
  readonly #notes: Note[] = [];

  constructor(
    private readonly id: number,
    private readonly send: Send,
    readonly connection: Connection,
  ) {}

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  cancel(): void {
    (this.#controller ??= new AbortController()).abort();
  }

  report(kind: "text" | "progress" | "noteTaken", value: string): void {
    if (!this.#finished) this.send(this.id, { $case: kind, value: String(value) });
  }

  async askHuman(question: string, options: readonly string[]): Promise<string | undefined> {
    const { signal } = this;
    signal.throwIfAborted();
    const asked = { question: String(question), options: options.map(String) };
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason as Error);
      signal.addEventListener("abort", abort);
      const key = this.#askers.push((answer) => {
        signal.removeEventListener("abort", abort);
        resolve(answer);
      });
      if (!this.#finished) this.send(this.id, { $case: "ask", value: { key, ...asked } });
    });
  }

  answer({ key, answer }: HumanAnswer): void {
    this.#askers[key - 1]?.(answer);
  }

  note(note: Note): void {
    this.#notes.push(note);
  }

  takeNotes(): string[] {
    const notes = this.#notes.splice(0);
    for (const { id } of notes) this.report("noteTaken", id);
    return notes.map(({ text }) => text);
  }

  async history(tip: string): Promise<Message[]> {
    if (!tip) return [];
    const turns = [];
    const request = { tip, pageSize: 1000, pageToken: "" };
    for await (const page of this.connection.pages(listTurns, request)) turns.push(...page.turns);
    const messages = turns.reverse().flatMap((turn) => turn.messages);
    return messages.map(readMessage);
  }

  /** Resolves to the reply or the error when the user's function ends, even if cancelled. */
  async run(work: Work, handlers: Handlers): Promise<WorkerFrame["kind"]> {
    try {
      if (work.$case === "cleanup") {
        await handlers.onCleanup?.(work.value);
        return { $case: "reply", value: encode("") };
      }
      const turn = new Turn(this, work.value);
      if (turn.forkedFrom && handlers.onFork) {
        await handlers.onFork(turn);
        this.#controller?.signal.throwIfAborted();
      }
      const isQuestion = work.value.kind === "TURN_KIND_QUESTION";
      const handler = (isQuestion && handlers.onQuestion) || handlers.onTurn;
      return { $case: "reply", value: encode(await handler(turn)) };
    } catch (error) {
      if (!this.#controller?.signal.aborted) handlers.onError(error);
      const message = describe(error);
      return { $case: "error", value: { message, permanent: error instanceof PermanentError } };
    } finally {
      this.#finished = true;
    }
  }
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message || error.name : inspect(error);
}

// What cannot be encoded must fail here, where it fails one turn, and not in a batch of many.
function encode(reply: Reply): WorkerReply {
  if (typeof reply === "string") return { text: reply, outputJson: "", usage: undefined };
  const { output, body = "", usage } = reply ?? {};
  if (typeof output !== "object" || output === null || typeof body !== "string") {
    throw new PermanentError("the handler must return a string or { output, body }");
  }
  const counts = usage && Usage.create(usage);
  if (
    counts &&
    !Object.values(counts).every((count) => Number.isSafeInteger(count) && count >= 0)
  ) {
    throw new PermanentError("the reply's usage must hold whole numbers of tokens");
  }
  return { text: body, outputJson: toJson(output) ?? "", usage: counts };
}
