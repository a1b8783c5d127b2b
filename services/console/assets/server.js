// Requests to the console. Whatever goes wrong is thrown as an error that a person can read.

import * as token from "./token.js";

export function send(url, { headers, ...options } = {}) {
  const bearer = token.kept() && { authorization: `Bearer ${token.kept()}` };
  return fetch(url, { ...options, headers: { ...bearer, ...headers } }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("cannot reach Threadle");
  });
}

export async function request(url, options) {
  const response = await send(url, options);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const text = error ? `${error.message}\n${error.hint}`.trim() : response.statusText;
  throw Object.assign(new Error(text), { status: response.status });
}

export function post(url, fields) {
  return request(url, { method: "POST", body: new URLSearchParams(fields) });
}

/** Reads server-sent events, which `EventSource` cannot do for a POST. */
export async function* updates(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const update = JSON.parse(line.slice("data:".length));
      if (update.type === "error") throw new Error(update.text);
      yield update;
    }
  }
}

/** Posts a question, passes on the pieces of its answer, and returns the answer's markup. */
export async function answer(url, text, onText) {
  for await (const update of updates(await post(url, { text }))) {
    if (update.type === "text") onText(update.text);
    if (update.type === "done") return update.html;
  }
  throw new Error("the server stopped before it answered");
}
