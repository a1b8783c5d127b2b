/** Write Threadle workers and drive threads. The generated stubs are in `threadle/v1/NAME`. */

export type { BtwOptions, SessionOptions } from "./chat.js";
export { Client } from "./client.js";
export type { ClientOptions } from "./connection.js";
export type { ConnectOptions } from "./endpoint.js";
export { PermanentError, ThreadleError, type Code } from "./errors.js";
export type { Event } from "./events.js";
export type { Output } from "./json.js";
export type { Mailbox, SendOptions, SubscribeOptions } from "./mailbox.js";
export type { BusMessage, DeadLetter, Receipt } from "./messages.js";
export type { Plan, PlanOptions, Plans, PlanTask } from "./plans.js";
export type { Answer, Message, Step, Thread, ThreadState, Usage } from "./records.js";
export type { BtwExchange, ChatReply, ChatSession, Question } from "./records.js";
export type { Filter, RunOptions, StartOptions, Workflow } from "./requests.js";
export type { Handoff, Status, Statuses, StatusFilter } from "./statuses.js";
export type { Delivery, Subscription } from "./subscription.js";
export type { Reply, Session, Turn } from "./turn.js";
export { Worker, type WorkerOptions } from "./worker.js";
export { workflowFromFile, workflowFromText } from "./workflow.js";
