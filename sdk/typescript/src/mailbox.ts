/** Messages between agents. A message that is sent again keeps its id, so it is added once. */

import { randomUUID } from "node:crypto";
import { methodsOf, type Connection, type Method } from "./connection.js";
import * as pb from "./generated/threadle/v1/bus.js";
import { toJson } from "./json.js";
import { BusMessage, type DeadLetter, type Receipt } from "./messages.js";
import { duration } from "./requests.js";
import { Subscription } from "./subscription.js";

const bus = methodsOf(pb.MessageBusDefinition);

const IDS_IN_A_CALL = 1000;

export interface SendOptions {
  topic?: string;
  correlationId?: string;
  /** A UUID. Sending the same one again adds nothing. A new one by default. */
  messageId?: string;
}

export interface SubscribeOptions {
  /** Patterns for the broadcasts that it gets from now until `unsubscribe`, such as `task.*`. */
  topics?: string | string[];
  /** The most unsettled deliveries that it holds. 16 by default. */
  window?: number;
}

/** Sends as one address, and reads its mailbox. A payload is any JSON value, `bigint` included. */
export class Mailbox {
  readonly #connection: Connection;
  readonly #traceparent: string;

  constructor(
    connection: Connection,
    readonly address: string,
    traceparent = "",
  ) {
    this.#connection = connection;
    this.#traceparent = traceparent;
  }

  /** Resolves once the message is on disk, in its recipient's mailbox. */
  async send(to: string, payload: unknown, options: SendOptions = {}): Promise<Receipt> {
    return this.#publish(bus.publish, this.#message(to, payload, options));
  }

  /** Sends a message to every address that is subscribed to its topic. */
  async broadcast(
    topic: string,
    payload: unknown,
    options: Pick<SendOptions, "messageId"> = {},
  ): Promise<Receipt> {
    return this.#publish(bus.broadcast, this.#message("", payload, { ...options, topic }));
  }

  /** Sends a message and resolves to its reply. Fails with NO_REPLY after 30 s, or `timeoutMs`. */
  async request(
    to: string,
    payload: unknown,
    options: Omit<SendOptions, "correlationId"> & { timeoutMs?: number } = {},
  ): Promise<BusMessage> {
    const message = this.#message(to, payload, options);
    const request = { message, timeout: duration(options.timeoutMs) };
    return new BusMessage((await this.#connection.call(bus.request, request)).reply);
  }

  /** Answers a message, under its topic, correlation id and trace. */
  async reply(to: BusMessage, payload: unknown): Promise<Receipt> {
    const { sender, topic, correlationId, traceparent } = to;
    const message = this.#message(sender, payload, { topic, correlationId });
    return this.#publish(bus.publish, { ...message, traceparent });
  }

  /** Reads the mailbox. It resolves once the topics are stored. */
  async subscribe({ topics = [], window = 16 }: SubscribeOptions = {}): Promise<Subscription> {
    return new Subscription(this.#connection, this.address, [topics].flat(), window).opened();
  }

  /** Stops the broadcasts for these patterns, or for all if there are none. */
  async unsubscribe(topics: string | string[] = []): Promise<void> {
    await this.#connection.call(bus.unsubscribe, { agent: this.address, topics: [topics].flat() });
  }

  /** The messages to this address whose retries are spent, oldest first. */
  async *deadLetters(): AsyncGenerator<DeadLetter, void> {
    const request = pb.ListDeadLettersRequest.create({ agent: this.address });
    for await (const { deadLetters } of this.#connection.pages(bus.listDeadLetters, request)) {
      yield* deadLetters.map((letter) => ({ ...letter, message: new BusMessage(letter.message) }));
    }
  }

  /** Puts dead letters back in the mailbox, and resolves to how many there were. */
  replay(ids: string | string[]): Promise<number> {
    return this.#clear(bus.replayDeadLetters, ids, ({ replayed }) => replayed);
  }

  /** Deletes dead letters, and resolves to how many there were. */
  purge(ids: string | string[]): Promise<number> {
    return this.#clear(bus.purgeDeadLetters, ids, ({ purged }) => purged);
  }

  #message(recipient: string, payload: unknown, options: SendOptions): pb.BusMessage {
    const payloadJson = toJson(payload);
    if (payloadJson === undefined) throw new TypeError("the payload is not a JSON value");
    return pb.BusMessage.create({
      messageId: options.messageId || randomUUID(),
      sender: this.address,
      recipient,
      topic: options.topic,
      payloadJson,
      correlationId: options.correlationId,
      traceparent: this.#traceparent,
    });
  }

  async #publish(method: typeof bus.publish, message: pb.BusMessage): Promise<Receipt> {
    const { receipt = pb.Receipt.create() } = await this.#connection.call(method, { message });
    const { messageId, duplicate, recipients, skipped } = receipt;
    return { messageId, duplicate, recipients, skipped };
  }

  async #clear<Response>(
    method: Method<pb.PurgeDeadLettersRequest, Response>,
    given: string | string[],
    count: (response: Response) => number,
  ): Promise<number> {
    let cleared = 0;
    for (const left = [given].flat(); left.length > 0;) {
      const ids = left.splice(0, IDS_IN_A_CALL);
      const request = { requestId: randomUUID(), agent: this.address, ids };
      cleared += count(await this.#connection.call(method, request));
    }
    return cleared;
  }
}
