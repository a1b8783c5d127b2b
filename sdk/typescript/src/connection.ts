/** Carries calls to the server, and sends one again while the server is unavailable. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Client, ClientDuplexStream, ClientReadableStream, StatusObject } from "@grpc/grpc-js";
import type { ConnectOptions, Endpoint } from "./endpoint.js";
import { fromStatus, ThreadleError } from "./errors.js";

export interface ClientOptions extends ConnectOptions {
  /** A call gives up once the server has been unavailable for this long. 30 s by default. */
  retryForMs?: number;
}

interface Codec<T> {
  encode(message: T): { finish(): Uint8Array };
  decode(bytes: Uint8Array): T;
}

interface Definition<Request, Response> {
  name: string;
  requestType: Codec<Request>;
  responseType: Codec<Response>;
}

/** One call of a service, in the form that grpc-js takes. */
export type Method<Request, Response> = readonly [
  path: string,
  serialize: (request: Request) => Buffer,
  deserialize: (bytes: Buffer) => Response,
];

type Methods<All> = {
  [Name in keyof All]: All[Name] extends Definition<infer Request, infer Response>
    ? Method<Request, Response>
    : never;
};

/** The calls of a generated service definition. */
export function methodsOf<All extends Record<string, Definition<unknown, unknown>>>(service: {
  fullName: string;
  methods: All;
}): Methods<All> {
  const entries = Object.entries(service.methods).map(([key, definition]) => {
    const method: Method<unknown, unknown> = [
      `/${service.fullName}/${definition.name}`,
      (request) => {
        const bytes = definition.requestType.encode(request).finish();
        return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      },
      // A view of a plain array is much cheaper to make than a view of a Buffer.
      (bytes) =>
        definition.responseType.decode(
          new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length),
        ),
    ];
    return [key, method];
  });
  return Object.fromEntries(entries) as Methods<All>;
}

/** Milliseconds to wait. The jitter keeps a restarted server's clients from returning at once. */
export function backoff(failures: number): number {
  return Math.min(50 * 2 ** failures, 2000) * (0.5 + Math.random() / 2);
}

/** A series of failures with no message between them. */
export class Outage {
  readonly #deadline: number;
  #failures = 0;

  constructor(retryForMs: number) {
    this.#deadline = performance.now() + retryForMs;
  }

  /** Throws the error if it is final or the outage has lasted too long. */
  async waitAfter(error: ThreadleError, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    if (error.code !== "UNAVAILABLE" || performance.now() >= this.#deadline) throw error;
    await sleep(backoff(this.#failures++), undefined, { signal });
  }
}

export class Connection {
  readonly #endpoint: Endpoint;
  readonly #client: Client;
  readonly #retryForMs: number;

  constructor(endpoint: Endpoint, retryForMs = 30_000) {
    this.#endpoint = endpoint;
    this.#client = endpoint.connect();
    this.#retryForMs = retryForMs;
  }

  async call<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
  ): Promise<Response> {
    for (let outage: Outage | undefined; ;) {
      const outcome = await new Promise<Response | ThreadleError>((resolve) => {
        const metadata = this.#endpoint.metadata();
        this.#client.makeUnaryRequest(...method, request, metadata, (error, response) => {
          resolve(error ? fromStatus(error) : (response as Response));
        });
      });
      if (!(outcome instanceof ThreadleError)) return outcome;
      await (outage ??= this.outage()).waitAfter(outcome);
    }
  }

  /** After a break `request` is sent as it then stands, so keep its cursor up to date. */
  stream<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    signal?: AbortSignal,
  ): AsyncGenerator<Response, void> {
    const open = (): ClientReadableStream<Response> =>
      this.#client.makeServerStreamRequest(...method, request, this.#endpoint.metadata());
    return this.#follow(open, signal);
  }

  /** Like `stream`, for a call that takes a stream of requests. */
  converse<Request, Response>(
    method: Method<Request, Response>,
    requests: Request[],
    signal?: AbortSignal,
  ): AsyncGenerator<Response, void> {
    const open = (): ClientReadableStream<Response> => {
      const call = this.duplex(method);
      for (const request of requests) call.write(request);
      return call.end();
    };
    return this.#follow(open, signal);
  }

  async *#follow<Response>(
    open: () => ClientReadableStream<Response>,
    signal?: AbortSignal,
  ): AsyncGenerator<Response, void> {
    for (let outage: Outage | undefined; ;) {
      signal?.throwIfAborted();
      const call = open();
      const cancel = (): void => call.cancel();
      signal?.addEventListener("abort", cancel);
      try {
        for await (const response of responses(call)) {
          outage = undefined;
          yield response;
        }
        return;
      } catch (error) {
        const failure = fromStatus(error as StatusObject);
        await (outage ??= this.outage()).waitAfter(failure, signal);
      } finally {
        signal?.removeEventListener("abort", cancel);
        cancel();
      }
    }
  }

  async *pages<Request extends { pageToken: string }, Response extends { nextPageToken: string }>(
    method: Method<Request, Response>,
    request: Request,
  ): AsyncGenerator<Response, void> {
    do {
      const page = await this.call(method, request);
      yield page;
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
  }

  duplex<Request, Response>(
    method: Method<Request, Response>,
  ): ClientDuplexStream<Request, Response> {
    return this.#client.makeBidiStreamRequest(...method, this.#endpoint.metadata());
  }

  outage(): Outage {
    return new Outage(this.#retryForMs);
  }

  close(): void {
    this.#client.close();
  }
}

function responses<Response>(call: ClientReadableStream<Response>): AsyncIterable<Response> {
  // Cancelling a call that nobody reads any more emits an error, which would end the process.
  return call.on("error", () => {});
}
