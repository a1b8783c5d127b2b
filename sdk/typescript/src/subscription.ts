/** Reads a mailbox on a `Subscribe` stream, and connects again when that is lost. */

import { status, type ClientDuplexStream } from "@grpc/grpc-js";
import { methodsOf, type Connection, type Outage } from "./connection.js";
import { fromStatus, ThreadleError } from "./errors.js";
import * as pb from "./generated/threadle/v1/bus.js";
import { BusMessage } from "./messages.js";

const { subscribe } = methodsOf(pb.MessageBusDefinition);

type Call = ClientDuplexStream<pb.SubscribeRequest, pb.SubscribeResponse>;

/** The answers for one stream. All that are ready go in one message. */
class Answers {
  #next: pb.SubscribeRequest | undefined;
  /** If the stream is lost, an answer goes nowhere and the bus delivers the message again. */
  isOpen = true;

  constructor(private readonly call: Call) {}

  get next(): pb.SubscribeRequest {
    if (this.#next) return this.#next;
    const request = (this.#next = pb.SubscribeRequest.create());
    setImmediate(() => {
      this.#next = undefined;
      if (this.isOpen) this.call.write(request);
    });
    return request;
  }
}

/** Acknowledge it or refuse it, once. That makes room for the next. */
export class Delivery {
  readonly message: BusMessage;
  /** From 1. */
  readonly attempt: number;
  readonly #id: number;
  #answers: Answers | undefined;

  constructor(answers: Answers, raw: pb.Delivery) {
    this.message = new BusMessage(raw.message);
    this.attempt = raw.attempt;
    this.#id = raw.deliveryId;
    this.#answers = answers;
  }

  acknowledge(): void {
    this.#settle()?.acknowledge.push(this.#id);
  }

  /** It is delivered again after a backoff, or becomes a dead letter with this reason. */
  refuse(reason: string): void {
    this.#settle()?.refuse.push({ deliveryId: this.#id, reason: String(reason) });
  }

  /** Asks for the subscription's `ackWaitMs` more, from now. */
  extend(): void {
    this.#answers?.next.extend.push(this.#id);
  }

  #settle(): pb.SubscribeRequest | undefined {
    const request = this.#answers?.next;
    this.#answers = undefined;
    if (request) request.credits++;
    return request;
  }
}

/** Iterates over deliveries until `close`, which leaving a `for await` loop also calls. */
export class Subscription implements AsyncIterable<Delivery> {
  /** How long a delivery may stay unsettled. */
  ackWaitMs = 0;

  readonly #connection: Connection;
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  readonly #arrived: Delivery[] = [];
  readonly #waiters = new Set<() => void>();
  #hello: pb.SubscribeRequest;
  #answers: Answers | undefined;
  #outage: Outage | undefined;
  #failure: Error | undefined;

  constructor(connection: Connection, agent: string, topics: string[], window: number) {
    if (!Number.isInteger(window) || window < 1 || window >= 2 ** 32) {
      throw new RangeError("window must be a whole number, and at least 1");
    }
    this.#connection = connection;
    this.#hello = pb.SubscribeRequest.create({ agent, topics, credits: window });
    this.#running = this.#stayConnected();
  }

  /** Resolves once the topics are stored. */
  async opened(): Promise<this> {
    await this.#until(() => this.ackWaitMs > 0);
    return this;
  }

  /** Resolves to nothing once it is closed, or if nothing comes within `timeoutMs`. */
  async receive(timeoutMs?: number): Promise<Delivery | undefined> {
    await this.#until(() => this.#arrived.length > 0, timeoutMs);
    return this.#arrived.shift();
  }

  /** Gives back what is unsettled, and resolves once every answer is on disk. */
  async close(): Promise<void> {
    if (this.#answers && !this.#closing.signal.aborted) this.#answers.next.leave = true;
    this.#closing.abort();
    this.#arrived.length = 0;
    this.#wake();
    await this.#running;
    if (this.#failure) throw this.#failure;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Delivery, void> {
    try {
      for (let delivery; (delivery = await this.receive());) yield delivery;
    } finally {
      await this.close();
    }
  }

  async #until(isDone: () => boolean, timeoutMs?: number): Promise<void> {
    let isLate = false;
    const giveUp = (): void => ((isLate = true), this.#wake());
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
    try {
      while (!isDone() && !isLate && !this.#closing.signal.aborted) {
        if (this.#failure) throw this.#failure;
        await new Promise<void>((resolve) => this.#waiters.add(resolve));
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #wake(): void {
    for (const wake of this.#waiters) wake();
    this.#waiters.clear();
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    try {
      for (let cause; (cause = await this.#stream());) {
        if (signal.aborted) throw cause;
        await (this.#outage ??= this.#connection.outage()).waitAfter(cause, signal);
      }
    } catch (error) {
      // Being closed between two streams is no failure.
      if ((error as Error).name !== "AbortError") this.#failure = error as Error;
      this.#wake();
    }
  }

  /** Resolves to nothing after a `close`, and to the cause if it ends in any other way. */
  #stream(): Promise<ThreadleError | undefined> {
    const call = this.#connection.duplex(subscribe);
    const answers = (this.#answers = new Answers(call));
    call.write(this.#hello);
    call.on("data", ({ ackWait, deliveries }: pb.SubscribeResponse) => {
      this.#outage = undefined;
      if (ackWait) {
        this.ackWaitMs = ackWait.seconds * 1000 + ackWait.nanos / 1e6;
        // They are stored now, and sending them again would undo an unsubscribe.
        this.#hello = { ...this.#hello, topics: [] };
      }
      if (this.#closing.signal.aborted) return;
      for (const delivery of deliveries) this.#arrived.push(new Delivery(answers, delivery));
      this.#wake();
    });
    // Every error is followed by a status that says the same.
    call.on("error", () => {});
    return new Promise((resolve) => {
      call.on("status", (end) => {
        answers.isOpen = false;
        this.#answers = undefined;
        if (end.code !== status.OK) resolve(fromStatus(end));
        else if (this.#closing.signal.aborted) resolve(undefined);
        else resolve(new ThreadleError("UNAVAILABLE", "the server ended the stream"));
      });
    });
  }
}
