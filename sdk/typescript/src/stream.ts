/**
 * One `Work` stream, from its hello to its end, as worker.proto describes it.
 *
 * Frames are sent as soon as the event loop is free, all that are ready in one message.
 */

import { status, type ClientDuplexStream } from "@grpc/grpc-js";
import { Assignment, type Handlers, type Send, type Work } from "./assignment.js";
import { methodsOf, type Connection } from "./connection.js";
import { fromStatus, ThreadleError } from "./errors.js";
import { AgentGatewayDefinition } from "./generated/threadle/v1/gateway.js";
import type * as pb from "./generated/threadle/v1/worker.js";

const { work } = methodsOf(AgentGatewayDefinition);

const WELCOME_MS = 15_000;
const GOODBYE_MS = 5000;
const SILENT_INTERVALS = 3;
// Many large replies together would pass the limit on one message.
const BATCH_CHARACTERS = 2 ** 20;
// Handlers that never wait get this long before their replies go out, and the server works on.
const SLICE_MS = 0.1;

export class WorkStream {
  /** Resolves to nothing once drained, and to the cause if the stream ends in any other way. */
  readonly ended: Promise<ThreadleError | undefined>;
  welcomed = false;

  readonly #connection: Connection;
  readonly #handlers: Handlers;
  readonly #call: ClientDuplexStream<pb.WorkRequest, pb.WorkResponse>;
  readonly #assignments = new Map<number, Assignment>();
  #resolve!: (cause?: ThreadleError) => void;
  #state: "serving" | "draining" | "leaving" | "ended" = "serving";
  readonly #inbox: pb.GatewayFrame[] = [];
  #outbox: pb.WorkerFrame[] = [];
  #outboxCharacters = 0;
  #silentIntervals = 0;
  #timer: NodeJS.Timeout;

  constructor(connection: Connection, handlers: Handlers, hello: pb.Hello) {
    this.ended = new Promise((resolve) => (this.#resolve = resolve));
    this.#connection = connection;
    this.#handlers = handlers;
    this.#call = connection.duplex(work);
    this.#timer = setTimeout(() => this.#end(lost("the server sent no welcome")), WELCOME_MS);
    this.#call.on("data", ({ frames }: pb.WorkResponse) => {
      this.#silentIntervals = 0;
      const isReading = this.#inbox.length > 0;
      for (const frame of frames) this.#inbox.push(frame);
      if (!isReading) this.#read();
    });
    // Every error is followed by a status that says the same.
    this.#call.on("error", () => {});
    this.#call.on("status", (end) => {
      if (this.#state === "leaving") this.#end();
      else
        this.#end(end.code === status.OK ? lost("the server ended the stream") : fromStatus(end));
    });
    this.#send(0, { $case: "hello", value: hello });
  }

  drain(): void {
    if (!this.welcomed) return this.#end();
    if (this.#state !== "serving") return;
    this.#state = "draining";
    this.#send(0, { $case: "drain", value: {} });
  }

  readonly #read = (): void => {
    const until = performance.now() + SLICE_MS;
    let count = 0;
    for (const frame of this.#inbox) {
      this.#receive(frame);
      count++;
      if (performance.now() > until) break;
    }
    this.#inbox.splice(0, count);
    if (this.#inbox.length > 0) setImmediate(this.#read);
  };

  #receive({ assignmentId, kind }: pb.GatewayFrame): void {
    // A turn that crosses our goodbye goes to another worker when the stream ends.
    if (this.#isClosed()) return;
    switch (kind?.$case) {
      case "turn":
      case "cleanup":
        return this.#start(assignmentId, kind);
      case "cancel":
        return this.#assignments.get(assignmentId)?.cancel();
      case "answer":
        return this.#assignments.get(assignmentId)?.answer(kind.value);
      case "note":
        return this.#assignments.get(assignmentId)?.note(kind.value);
      case "welcome": {
        const { seconds = 0, nanos = 0 } = kind.value.heartbeatInterval ?? {};
        this.welcomed = true;
        clearTimeout(this.#timer);
        this.#timer = setInterval(() => this.#beat(), seconds * 1000 + nanos / 1e6);
      }
    }
  }

  #start(id: number, work: Work): void {
    const assignment = new Assignment(id, this.#send, this.#connection);
    this.#assignments.set(id, assignment);
    void assignment.run(work, this.#handlers).then((outcome) => {
      this.#assignments.delete(id);
      this.#send(id, outcome);
    });
  }

  // Counting ticks, not time, keeps a pause of our own from being blamed on the server.
  #beat(): void {
    if (++this.#silentIntervals > SILENT_INTERVALS) {
      return this.#end(lost("the server stopped sending heartbeats"));
    }
    this.#send(0, { $case: "heartbeat", value: {} });
  }

  readonly #send: Send = (assignmentId, kind) => {
    if (this.#outbox.push({ assignmentId, kind }) === 1) setImmediate(this.#flush);
    this.#outboxCharacters += characters(kind);
    if (this.#outboxCharacters > BATCH_CHARACTERS) this.#flush();
  };

  readonly #flush = (): void => {
    const frames = this.#outbox;
    this.#outbox = [];
    this.#outboxCharacters = 0;
    if (this.#isClosed() || frames.length === 0) return;
    this.#call.write({ frames });
    if (this.#state === "draining" && this.#assignments.size + this.#inbox.length === 0) {
      // The server ends its side once it has read our last reply, which hanging up could lose.
      this.#state = "leaving";
      this.#call.end();
      clearInterval(this.#timer);
      this.#timer = setTimeout(() => this.#end(), GOODBYE_MS);
    }
  };

  #isClosed(): boolean {
    return this.#state === "leaving" || this.#state === "ended";
  }

  #end(cause?: ThreadleError): void {
    this.#state = "ended";
    clearTimeout(this.#timer);
    this.#resolve(cause);
    this.#call.cancel();
    for (const assignment of this.#assignments.values()) assignment.cancel();
  }
}

function characters(kind: pb.WorkerFrame["kind"]): number {
  if (kind?.$case === "reply") return kind.value.text.length + kind.value.outputJson.length;
  return kind?.$case === "text" ? kind.value.length : 0;
}

function lost(message: string): ThreadleError {
  return new ThreadleError("UNAVAILABLE", message);
}
