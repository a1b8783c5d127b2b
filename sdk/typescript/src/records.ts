/** What the server stores: the generated messages, with exact outputs and enums as plain words. */

import * as session from "./generated/threadle/v1/session.js";
import type * as step from "./generated/threadle/v1/step.js";
import * as thread from "./generated/threadle/v1/thread.js";
import * as types from "./generated/threadle/v1/types.js";
import { parseObject, type Output } from "./json.js";

export type Usage = types.Usage;
export type ThreadState = "idle" | "running" | "suspended" | "ended" | "cancelled";

/** One run of a workflow, as it stood when it was read. */
export interface Thread extends Omit<thread.Thread, "state" | "output"> {
  state: ThreadState;
  /** The head step's output. */
  output: Output;
  /** What the run or the fork that returned this thread wants a person to know. */
  notices: string[];
}

/** One role's finished contribution to a thread. */
export interface Step extends Omit<step.Step, "output"> {
  output: Output;
}

/** The answer to a question about a step. */
export interface Answer extends Omit<types.Answer, "method"> {
  method: "fork" | "transcript";
}

/** One message of a session, as its agent saw or wrote it. */
export interface Message extends Omit<step.Message, "role"> {
  role: "user" | "assistant" | "system" | "tool";
}

/** A chat, as it stood when it was read. */
export interface ChatSession extends Omit<session.Session, "state"> {
  state: "active" | "paused" | "closed";
}

/** One finished turn of a chat. */
export interface ChatReply extends Omit<session.ChatReply, "messages" | "error"> {
  messages: Message[];
}

/** Something that an agent asked a human. */
export interface Question extends Omit<types.Question, "state"> {
  state: "open" | "answered" | "timed_out" | "withdrawn";
}

/** Something said to an agent on the side, and what came of it. */
export interface BtwExchange extends Omit<types.BtwExchange, "kind"> {
  kind: "question" | "info";
}

/** `THREAD_STATE_IDLE` as `idle`. Each enum has a name of two words. */
export function word<Word extends string>(value: string): Word {
  return value.replace(/^[^_]+_[^_]+_/, "").toLowerCase() as Word;
}

export function readThread(response: { thread?: thread.Thread; notices?: string[] }): Thread {
  const { thread: raw = thread.Thread.create(), notices = [] } = response;
  return { ...raw, state: word(raw.state), output: parseObject(raw.outputJson), notices };
}

export function readMessage(raw: step.Message): Message {
  return { ...raw, role: word(raw.role) };
}

export function readSession(response: { session?: session.Session }): ChatSession {
  const { session: raw = session.Session.create() } = response;
  return { ...raw, state: word(raw.state) };
}

export function readQuestion(raw = types.Question.create()): Question {
  return { ...raw, state: word(raw.state) };
}

export function readBtw(raw: types.BtwExchange): BtwExchange {
  return { ...raw, kind: word(raw.kind) };
}

export function readStep(raw: step.Step): Step {
  return { ...raw, output: parseObject(raw.outputJson) };
}
