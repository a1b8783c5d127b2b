/** What the server stores: the generated messages, with exact outputs and enums as plain words. */

import type * as step from "./generated/threadle/v1/step.js";
import * as thread from "./generated/threadle/v1/thread.js";
import type * as types from "./generated/threadle/v1/types.js";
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
export interface Message {
  role: "user" | "assistant" | "system" | "tool";
  content: string;
}

/** `THREAD_STATE_IDLE` as `idle`. */
export function word<Word extends string>(value: string): Word {
  return value.slice(value.lastIndexOf("_") + 1).toLowerCase() as Word;
}

export function readThread(response: { thread?: thread.Thread; notices?: string[] }): Thread {
  const { thread: raw = thread.Thread.create(), notices = [] } = response;
  return { ...raw, state: word(raw.state), output: parseObject(raw.outputJson), notices };
}

export function readStep(raw: step.Step): Step {
  return { ...raw, output: parseObject(raw.outputJson) };
}
