/** What a worker's handler is given and what it returns. JSON is parsed when it is read. */

import type { Connection } from "./connection.js";
import type { Usage } from "./generated/threadle/v1/types.js";
import { TurnContext, type WorkerTurn } from "./generated/threadle/v1/worker.js";
import { parseObject, type Output } from "./json.js";
import { Mailbox } from "./mailbox.js";
import { word, type Message } from "./records.js";

/** Text, which is frontmatter and then Markdown, or the two already apart. */
export type Reply =
  | string
  | {
      /** The fields that the role's schema asks for, `$status` included. */
      output: Output;
      /** Markdown. */
      body?: string;
      usage?: Partial<Usage>;
    };

/** A session that has closed, so that any state kept for it can be dropped. */
export interface Session {
  agent: string;
  sessionId: string;
}

/** The assignment that a turn came as. */
export interface Link {
  readonly signal: AbortSignal;
  readonly connection: Connection;
  report(kind: "text" | "progress", value: string): void;
  history(tip: string): Promise<Message[]>;
  askHuman(question: string, options: readonly string[]): Promise<string | undefined>;
  takeNotes(): string[];
}

export class Turn {
  /** The same each time that this turn is offered: use it as an idempotency key. */
  readonly id: string;
  readonly agent: string;
  readonly sessionId: string;
  /** Only what the session has not seen. The first turn's holds the task. */
  readonly prompt: string;
  /** The reply format and the role. Empty after a session's first turn. */
  readonly instructions: string;
  /** What was wrong with the last reply, if it did not fit the schema. */
  readonly rejected: string;
  /** From 1. It grows each time that the turn is retried after an error. */
  readonly attempt: number;
  /** The step or turn that this one continues. Empty on a first turn. */
  readonly tip: string;
  /** On the first turn of a session that branches from another at `tip`, the other's id. */
  readonly forkedFrom: string;
  readonly cwd: string;
  readonly traceparent: string;
  readonly threadId: string;
  readonly role: string;
  /** The number of the step that is being made, revised or asked about, from 1. */
  readonly stepNumber: number;
  /** How many steps this role made before that one. */
  readonly roleTurns: number;
  readonly labels: Readonly<Record<string, string>>;

  readonly #link: Link;
  readonly #raw: WorkerTurn;
  #schema: Output | undefined;
  #previousOutput: Output | undefined;

  constructor(link: Link, raw: WorkerTurn) {
    const context = raw.context ?? TurnContext.create();
    this.#link = link;
    this.#raw = raw;
    this.id = raw.turnId;
    this.agent = raw.agent;
    this.sessionId = raw.sessionId;
    this.prompt = raw.prompt;
    this.instructions = raw.instructions;
    this.rejected = raw.rejected;
    this.attempt = raw.attempt;
    this.tip = raw.tip;
    this.forkedFrom = raw.forkedFrom;
    this.cwd = raw.cwd;
    this.traceparent = raw.traceparent;
    this.threadId = context.threadId;
    this.role = context.role;
    this.stepNumber = context.stepNumber;
    this.roleTurns = context.roleTurns;
    this.labels = context.labels;
  }

  get kind(): "step" | "poke" | "question" | "chat" {
    return word(this.#raw.kind);
  }

  /** Someone asked for the session's last reply to be revised. */
  get isPoke(): boolean {
    return this.#raw.kind === "TURN_KIND_POKE";
  }

  /** The output's JSON Schema. Empty after a session's first turn, unless `rejected`. */
  get schema(): Output {
    return (this.#schema ??= parseObject(this.#raw.schemaJson));
  }

  /** The output of the step before this one. Empty for the first. */
  get previousOutput(): Output {
    return (this.#previousOutput ??= parseObject(this.#raw.context?.previousOutputJson ?? ""));
  }

  /** Sends and reads messages as this role in this thread, `THREAD/ROLE`, under the turn's trace. */
  get mailbox(): Mailbox {
    return new Mailbox(this.#link.connection, `${this.threadId}/${this.role}`, this.traceparent);
  }

  /** Aborted when nobody wants the reply any more. */
  get signal(): AbortSignal {
    return this.#link.signal;
  }

  /** Shows watchers the next piece of the reply. The handler still returns the whole. */
  stream(text: string): void {
    this.#link.report("text", text);
  }

  /** Shows watchers a line of status, in place of the one before. */
  progress(line: string): void {
    this.#link.report("progress", line);
  }

  /** A human's answer, or nothing if nobody answered in time. It rejects if `signal` aborts. */
  askHuman(question: string, options: readonly string[] = []): Promise<string | undefined> {
    return this.#link.askHuman(question, options);
  }

  /** The notes that came since the last call. Any not taken go with the next prompt. */
  takeNotes(): string[] {
    return this.#link.takeNotes();
  }

  /** Fetches the session's earlier messages, oldest first. */
  history(): Promise<Message[]> {
    return this.#link.history(this.tip);
  }
}
