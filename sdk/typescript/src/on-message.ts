/** Runs a worker's `onMessage` for one mailbox, and keeps its deliveries alive while it does. */

import { once } from "node:events";
import { describe } from "./assignment.js";
import { Connection } from "./connection.js";
import type { Endpoint } from "./endpoint.js";
import { Mailbox } from "./mailbox.js";
import type { BusMessage } from "./messages.js";
import { Subscription, type Delivery } from "./subscription.js";

export interface Reading {
  onMessage: (message: BusMessage) => unknown;
  onError: (error: unknown) => void;
  topics: string[];
  concurrency: number;
}

/** Once `stopping` is aborted, it finishes the messages in hand and gives back the rest. */
export async function readMessages(
  endpoint: Endpoint,
  agent: string,
  { onMessage, onError, topics, concurrency }: Reading,
  stopping: AbortSignal,
): Promise<void> {
  if (stopping.aborted) return;
  const connection = new Connection(endpoint, Infinity);
  const mailbox = new Mailbox(connection, agent);
  const subscription = new Subscription(connection, agent, topics, concurrency);
  const inHand = new Set<Promise<unknown>>();

  async function handle(delivery: Delivery): Promise<void> {
    const extending = setInterval(() => delivery.extend(), subscription.ackWaitMs / 3);
    try {
      const { message } = delivery;
      const result = await onMessage(message);
      if (message.replyBy && result !== undefined) await mailbox.reply(message, result);
      delivery.acknowledge();
    } catch (error) {
      onError(error);
      delivery.refuse(describe(error));
    } finally {
      clearInterval(extending);
    }
  }

  async function read(): Promise<void> {
    for (let delivery; (delivery = await subscription.receive()) && !stopping.aborted;) {
      const handling = handle(delivery).finally(() => inHand.delete(handling));
      inHand.add(handling);
      // After a reconnection, the lost stream's handlers may still be running.
      while (inHand.size >= concurrency) await Promise.race(inHand);
    }
  }

  try {
    await Promise.race([read(), once(stopping, "abort")]);
  } finally {
    await Promise.all(inHand);
    // If the server is gone, it delivers again what it did not hear of.
    await subscription.close().catch(() => {});
    connection.close();
  }
}
