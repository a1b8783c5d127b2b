/** The error that the SDK throws, and the one that a handler may throw. */

import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { status, type StatusObject } from "@grpc/grpc-js";
import type { Failure } from "./generated/threadle/v1/types.js";

/** The name of a gRPC status code, such as `NOT_FOUND`. */
export type Code = keyof typeof status;

/** Thrown by a handler to suspend the thread now. Any other error is retried first. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** A call failed. Branch on `code` and `reason`, never on the text. */
export class ThreadleError extends Error {
  override name = "ThreadleError";

  constructor(
    readonly code: Code,
    message: string,
    /** Such as `THREAD_NOT_FOUND`. Empty if the error did not come from a service. */
    readonly reason = "",
    /** What to try, or empty. */
    readonly hint = "",
  ) {
    super(message);
  }
}

export function endedEarly(): ThreadleError {
  return new ThreadleError("UNAVAILABLE", "the stream ended before its result");
}

export function fromFailure({ code, message, reason, hint }: Failure): ThreadleError {
  return new ThreadleError(name(code), message, reason, hint);
}

// gRPC reports a connection that broke mid-call under any of these codes.
const BROKEN = [status.UNKNOWN, status.INTERNAL, status.CANCELLED];

export function fromStatus({ code, details, metadata }: StatusObject): ThreadleError {
  const [rich] = metadata.get("grpc-status-details-bin") as Buffer[];
  // google.rpc.Status { repeated Any details = 3 }, where Any { type_url = 1; value = 2 }.
  const any = fields(rich, 3).find((detail) => text(detail, 1).endsWith("/google.rpc.ErrorInfo"));
  if (!any) {
    return new ThreadleError(BROKEN.includes(code) ? "UNAVAILABLE" : name(code), details);
  }
  // ErrorInfo { reason = 1; map<string, string> metadata = 3 }.
  const [info] = fields(any, 2);
  const hint = fields(info, 3).find((entry) => text(entry, 1) === "hint");
  return new ThreadleError(name(code), details, text(info, 1), text(hint, 2));
}

function name(code: status): Code {
  return status[code] as Code;
}

function text(message: Uint8Array | undefined, number: number): string {
  return new TextDecoder().decode(fields(message, number)[0]);
}

/** Every value of one length-delimited field of an encoded message. */
function fields(message: Uint8Array | undefined, number: number): Uint8Array[] {
  const reader = new BinaryReader(message ?? new Uint8Array());
  const found = [];
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (field === number && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type);
  }
  return found;
}
