/** Outputs as JSON. An integer that a `number` would round is a `bigint`, in both directions. */

import { isInteger, parse } from "lossless-json";

export { stringify as toJson } from "lossless-json";

/** The fields of a step's output, `$status` included. */
export type Output = Record<string, unknown>;

export function parseObject(text: string): Output {
  // The built-in parser is far faster, and exact for any integer of fewer digits.
  if (!/\d{16}/.test(text)) return text ? (JSON.parse(text) as Output) : {};
  return parse(text, null, parseNumber) as Output;
}

function parseNumber(digits: string): number | bigint {
  const number = Number(digits);
  return isInteger(digits) && !Number.isSafeInteger(number) ? BigInt(digits) : number;
}
