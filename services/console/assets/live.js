// Keeps the page current by fetching it again: when its events say so, or else on a timer.
// A page that is out of view does neither, since a browser allows a site only six connections.

import * as draft from "./draft.js";
import { find, following, parse } from "./dom.js";
import { morph } from "./morph.js";
import { request, updates } from "./server.js";

const POLL = 2000;
/** With events, only ages and statuses that a model wrote go stale. */
const POLL_WITH_EVENTS = 10_000;
const RECONNECT = 1000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let rested = Promise.resolve();
let queued = null;

/** Resolves once the page shows what the server had at this call, or later. */
export function refresh() {
  if (!queued) {
    let took = 0;
    queued = rested.then(async () => {
      queued = null;
      const began = performance.now();
      await load();
      took = performance.now() - began;
    });
    // However fast a thread steps, a page keeps the server busy for a part of the time only.
    rested = queued.then(() => sleep(Math.min(2 * took, 3000) + 50));
  }
  return queued;
}

async function load() {
  const offline = find("#offline");
  try {
    const text = await (await request(location.href)).text();
    const fresh = new DOMParser().parseFromString(text, "text/html");
    document.title = fresh.title;
    following(() => {
      morph(find("main"), find("main", fresh));
      document.dispatchEvent(new Event("refreshed"));
    });
    offline.hidden = true;
  } catch (error) {
    offline.textContent = `${error.message.split("\n")[0]}. This page may be out of date.`;
    if (error.status === 401) offline.append(parse('<a href="">Sign in</a>'));
    offline.hidden = false;
  }
}

async function inView() {
  while (document.hidden) {
    await new Promise((seen) => addEventListener("visibilitychange", seen, { once: true }));
  }
}

async function poll() {
  for (;;) {
    await sleep(find("main").dataset.events ? POLL_WITH_EVENTS : POLL);
    await inView();
    await refresh();
  }
}

async function listen() {
  while (find("main").dataset.events) {
    await inView();
    const hidden = new AbortController();
    const { signal } = hidden;
    addEventListener("visibilitychange", () => hidden.abort(), { signal });
    try {
      const response = await request(find("main").dataset.events, { signal });
      // The server sends the running turn again from its start.
      draft.end()();
      for await (const update of updates(response)) act(update);
    } catch {
      // The refresh shows what is wrong, if it lasts.
      if (!document.hidden) await refresh();
    }
    hidden.abort();
    await sleep(RECONNECT);
  }
}

function act(update) {
  if (update.type === "changed") refresh();
  else if (update.type === "turn_over") refresh().then(draft.end());
  else if (update.type === "upkeep") find("#upkeep").textContent = update.text;
  else following(() => draft.show(update));
}

export function start() {
  poll();
  listen();
}
