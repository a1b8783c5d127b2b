/** Lets gRPC take a list of replicas by name. Its own lists take only IP addresses. */

import { experimental } from "@grpc/grpc-js";

export const LIST_SCHEME = "threadle-replicas";

/** It passes the names on as they are, so each is looked up whenever a connection is made. */
class ListResolver implements experimental.Resolver {
  readonly #report: () => void;
  #hasReported = false;

  constructor(target: experimental.GrpcUri, listener: experimental.ResolverListener) {
    const endpoints = target.path.split(",").map((address) => {
      const { host = "", port = 0 } = experimental.splitHostPort(address) ?? {};
      return { addresses: [{ host, port }] };
    });
    this.#report = () => listener(experimental.statusOrFromValue(endpoints), {}, null, "");
  }

  updateResolution(): void {
    if (!this.#hasReported) process.nextTick(this.#report);
    this.#hasReported = true;
  }

  /** An idle channel calls this, and later resolves again. */
  destroy(): void {
    this.#hasReported = false;
  }

  /** Every replica's certificate is checked against this name. */
  static getDefaultAuthority(target: experimental.GrpcUri): string {
    return target.path.replace(/,.*/, "");
  }
}

experimental.registerResolver(LIST_SCHEME, ListResolver);
