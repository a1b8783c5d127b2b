/** What travels on the bus. `bus.proto` describes each field. */

import * as pb from "./generated/threadle/v1/bus.js";
import { parseObject } from "./json.js";

export type Receipt = Omit<pb.Receipt, "failure">;

export class BusMessage {
  readonly id: string;
  readonly sender: string;
  /** Empty for a broadcast. */
  readonly recipient: string;
  readonly topic: string;
  readonly payloadJson: string;
  readonly correlationId: string;
  readonly traceparent: string;
  readonly sentAt: Date | undefined;
  /** Only on a request: when its sender stops waiting. */
  readonly replyBy: Date | undefined;
  #payload: unknown;

  constructor(raw: pb.BusMessage = pb.BusMessage.create()) {
    this.id = raw.messageId;
    this.sender = raw.sender;
    this.recipient = raw.recipient;
    this.topic = raw.topic;
    this.payloadJson = raw.payloadJson;
    this.correlationId = raw.correlationId;
    this.traceparent = raw.traceparent;
    this.sentAt = raw.sentAt;
    this.replyBy = raw.replyBy;
  }

  /** Parsed when it is first read. An integer that a `number` would round is a `bigint`. */
  get payload(): unknown {
    return (this.#payload ??= parseObject(this.payloadJson));
  }
}

export interface DeadLetter extends Omit<pb.DeadLetter, "message"> {
  message: BusMessage;
}
