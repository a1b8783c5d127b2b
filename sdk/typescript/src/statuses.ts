/** Status documents, which say where a thread or a session stands, and taking its work over. */

import { randomUUID } from "node:crypto";
import { methodsOf, type Connection } from "./connection.js";
import * as pb from "./generated/threadle/v1/status.js";
import { word } from "./records.js";
import { chosenWorkflow, type StartOptions, type Workflow } from "./requests.js";

const statuses = methodsOf(pb.StatusServiceDefinition);

/** Where some work stands. */
export interface Status extends Omit<pb.StatusDocument, "kind" | "state"> {
  kind: "thread" | "chat" | "imported";
  state: "blocked" | "running" | "idle" | "finished";
}

/** A handoff card, and the session or else the thread that starts from it. */
export interface Handoff extends Omit<pb.HandoffCard, "status"> {
  status: Status;
  notices: string[];
}

export interface StatusFilter extends Partial<Pick<Status, "project" | "state" | "kind">> {
  /** Words that must all occur, in either case. */
  search?: string;
  /** List finished work too. */
  all?: boolean;
}

export class Statuses {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Where a thread or a session stands. It calls no model. */
  async get(id: string): Promise<Status> {
    return readStatus((await this.#connection.call(statuses.getStatus, { id })).status);
  }

  /** The work that matches, blocked first, a page at a time. */
  async *list(filter: StatusFilter = {}): AsyncGenerator<Status, void> {
    const state = `WORK_STATE_${filter.state?.toUpperCase() ?? "UNSPECIFIED"}` as pb.WorkState;
    const kind = `WORK_KIND_${filter.kind?.toUpperCase() ?? "UNSPECIFIED"}` as pb.WorkKind;
    const request = pb.ListStatusesRequest.create({ ...filter, state, kind });
    for await (const page of this.#connection.pages(statuses.listStatuses, request)) {
      yield* page.statuses.map(readStatus);
    }
  }

  /** Has a model rewrite a status from the latest work. */
  async refresh(id: string, { agent = "" } = {}): Promise<Status> {
    const request = { requestId: randomUUID(), id, agent };
    return readStatus((await this.#connection.call(statuses.refreshStatus, request)).status);
  }

  /** Has a fork of the work's own agent rewrite its status, and answer a question. */
  async pull(
    id: string,
    question = "",
    { agent = "" } = {},
  ): Promise<{ status: Status; answer: string }> {
    const request = { requestId: randomUUID(), id, question, agent };
    const { status, answer } = await this.#connection.call(statuses.pullStatus, request);
    return { status: readStatus(status), answer };
  }

  /** Makes a handoff card, and a chat or an idle thread of `workflow` that starts from it. */
  async takeOver(
    id: string,
    prompt = "",
    options: Omit<StartOptions, "labels"> & { workflow?: Workflow } = {},
  ): Promise<Handoff> {
    const { agent = "", cwd = "" } = options;
    const requestId = options.requestId || randomUUID();
    const workflow = options.workflow === undefined ? undefined : chosenWorkflow(options.workflow);
    const request = { requestId, id, prompt, workflow, agent, cwd, supervisorId: "" };
    const response = await this.#connection.call(statuses.takeOver, request);
    const { card = pb.HandoffCard.create(), notices } = response;
    return { ...card, status: readStatus(card.status), notices };
  }
}

function readStatus(raw = pb.StatusDocument.create()): Status {
  return { ...raw, kind: word(raw.kind), state: word(raw.state) };
}
