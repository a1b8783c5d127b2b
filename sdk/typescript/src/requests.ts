/** The client's arguments, and the parts that several requests make of them. */

import type { Event } from "./events.js";
import type { Duration } from "./generated/google/protobuf/duration.js";
import * as pb from "./generated/threadle/v1/thread.js";
import type { WorkflowSource } from "./generated/threadle/v1/workflow.js";
import type { ThreadState } from "./records.js";

/** An added workflow's name, or what `workflowFromFile` or `workflowFromText` returned. */
export type Workflow = string | WorkflowSource;

export interface StartOptions {
  /** The agent for every role, in every run. */
  agent?: string;
  cwd?: string;
  labels?: Record<string, string>;
  /** Repeating a call under the same id returns the first result. A new one by default. */
  requestId?: string;
}

export interface Listener {
  onEvent?: (event: Event) => unknown;
  /** Hangs up. A run goes on, and a question is cancelled. */
  signal?: AbortSignal;
}

export interface RunOptions extends Listener, Pick<StartOptions, "requestId"> {
  /** The agent for every role. `run` remembers it; elsewhere it lasts for this run. */
  agent?: string;
  /** Go idle when this role is next. */
  untilRole?: string;
  /** Reaching any of these three limits suspends the thread. */
  maxSteps?: number;
  maxTokens?: number;
  maxTimeMs?: number;
  /** Return as soon as the run is stored, with the thread still running. */
  detach?: boolean;
}

export interface Filter {
  state?: ThreadState;
  /** The workflow's name. */
  workflow?: string;
  /** A thread must have all of these. */
  labels?: Record<string, string>;
  /** Text that the reason must hold, in any case. */
  reason?: string;
}

export function duration(ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor((ms % 1000) * 1e6) };
}

export function runOptions(options: RunOptions): pb.RunOptions {
  const detail = options.onEvent ? pb.Detail.UNSPECIFIED : pb.Detail.RESULT;
  const { agent, untilRole, maxSteps, maxTokens, detach } = options;
  const maxTime = duration(options.maxTimeMs);
  return pb.RunOptions.create({ agent, untilRole, maxSteps, maxTokens, maxTime, detach, detail });
}

export function newThread(workflow: Workflow, prompt: string, options: StartOptions): pb.NewThread {
  const { agent = "", cwd = "", labels = {} } = options;
  return pb.NewThread.create({ workflow: chosenWorkflow(workflow), prompt, agent, cwd, labels });
}

export function chosenWorkflow(workflow: Workflow): pb.NewThread["workflow"] {
  return typeof workflow === "string"
    ? { $case: "workflowName", value: workflow }
    : { $case: "source", value: workflow };
}

export function threadFilter(filter: Filter): pb.ThreadFilter {
  const { state = "unspecified", workflow = "", labels = {}, reason = "" } = filter;
  const known = pb.ThreadState[state.toUpperCase() as Uppercase<ThreadState>];
  if (!known) throw new TypeError(`${JSON.stringify(state)} is not a thread's state`);
  return { state: known, workflow, labels, reason };
}
