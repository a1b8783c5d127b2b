/** Plans: graphs of tasks, each of which runs as a thread. */

import { randomUUID } from "node:crypto";
import { methodsOf, type Connection } from "./connection.js";
import { endedEarly } from "./errors.js";
import * as pb from "./generated/threadle/v1/plan.js";
import type { WorkflowSource } from "./generated/threadle/v1/workflow.js";
import { word } from "./records.js";

const plans = methodsOf(pb.PlanServiceDefinition);

/** A task, or an item of one. `stepId` names the step that holds its result. */
export interface PlanTask extends Omit<pb.PlanTask, "state"> {
  state: "waiting" | "running" | "finished" | "failed" | "cancelled";
}

/** A plan as it stood when it was read. */
export interface Plan extends Omit<pb.Plan, "state" | "tasks"> {
  state: "idle" | "running" | "failed" | "ended" | "cancelled";
  tasks: PlanTask[];
}

export type PlanOptions = Partial<
  Pick<pb.StartPlanRequest, "agent" | "cwd" | "parallel" | "requestId">
>;

export class Plans {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Sets a plan file running. `workflows` are those that it names and the server lacks. */
  start(
    source: WorkflowSource,
    input = "",
    options: PlanOptions & { workflows?: Record<string, WorkflowSource> } = {},
  ): Promise<Plan> {
    return this.#start({ $case: "source", value: source }, input, options);
  }

  /** Sets a plan running in which an agent splits the goal into tasks. */
  solve(goal: string, options: PlanOptions & Partial<pb.SolveOptions> = {}): Promise<Plan> {
    const { adaptive = false, qualityThreshold, maxIterations = 0 } = options;
    const value = { adaptive, qualityThreshold, maxIterations };
    return this.#start({ $case: "solve", value }, goal, options);
  }

  /** Waits until a plan is not running. */
  async join(planId: string, options: { signal?: AbortSignal } = {}): Promise<Plan> {
    const request = { planId, cursor: 0, resultOnly: true };
    const events = this.#connection.stream(plans.watchPlan, request, options.signal);
    for await (const { event } of events) {
      if (event?.kind?.$case === "result") return readPlan({ plan: event.kind.value });
    }
    throw endedEarly();
  }

  async get(planId: string): Promise<Plan> {
    return readPlan(await this.#connection.call(plans.getPlan, { planId }));
  }

  /** Sets a failed or idle plan running. Its finished tasks do not run again. */
  async resume(planId: string): Promise<Plan> {
    const request = { requestId: randomUUID(), planId };
    return readPlan(await this.#connection.call(plans.resumePlan, request));
  }

  /** Stops a plan and its tasks for good. */
  async cancel(planId: string): Promise<Plan> {
    const request = { requestId: randomUUID(), planId };
    return readPlan(await this.#connection.call(plans.cancelPlan, request));
  }

  /** Deletes a plan that is not running, and the threads of its tasks. */
  async delete(planId: string): Promise<void> {
    await this.#connection.call(plans.deletePlan, { requestId: randomUUID(), planId });
  }

  /** Every plan, newest first and without its tasks, a page at a time. */
  async *list(): AsyncGenerator<Plan, void> {
    for await (const page of this.#connection.pages(
      plans.listPlans,
      pb.ListPlansRequest.create(),
    )) {
      yield* page.plans.map((plan) => readPlan({ plan }));
    }
  }

  async #start(
    plan: pb.StartPlanRequest["plan"],
    input: string,
    options: PlanOptions & { workflows?: Record<string, WorkflowSource> },
  ): Promise<Plan> {
    const { agent = "", cwd = "", parallel = 0, workflows = {} } = options;
    const requestId = options.requestId || randomUUID();
    const fields = { requestId, plan, input, workflows, agent, cwd, parallel };
    const request = { ...fields, validateOnly: false };
    return readPlan(await this.#connection.call(plans.startPlan, request));
  }
}

function readPlan({ plan = pb.Plan.create() }: { plan: pb.Plan | undefined }): Plan {
  const tasks = plan.tasks.map((task): PlanTask => ({ ...task, state: word(task.state) }));
  return { ...plan, state: word(plan.state), tasks };
}
