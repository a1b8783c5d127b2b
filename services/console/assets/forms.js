// Sends forms without leaving the page. What was typed is cleared only once it has been accepted.

import { element, find, following, parse, toast } from "./dom.js";
import { refresh } from "./live.js";
import { answer, post, updates } from "./server.js";
import * as token from "./token.js";

const NOTICES = "threadle-notices";

async function send(form, submitter) {
  const response = await post(form.action, new FormData(form, submitter));
  if (response.status === 201) {
    sessionStorage.setItem(NOTICES, await response.text());
    location.assign(response.headers.get("location"));
    return;
  }
  if (response.status === 200) {
    for await (const { text } of updates(response)) if (text) toast(text);
  }
  if (form.dataset.says) toast(form.dataset.says);
  form.reset();
  await refresh();
}

/** Asks a step, and shows the answer under the question as it is written. */
async function ask(form) {
  const text = form.elements.text.value;
  const exchange = element("div", "stack answer");
  const reply = element("p", "writing");
  exchange.append(element("p", "asked", text), reply);
  following(() => find(".answers", form.parentElement).append(exchange));
  form.reset();
  try {
    const html = await answer(form.action, text, (piece) => following(() => reply.append(piece)));
    following(() => reply.replaceWith(parse(html)));
  } catch (error) {
    reply.replaceWith(element("p", "form-error", error.message));
    form.elements.text.value ||= text;
  }
}

async function submit(event) {
  const { target: form, submitter } = event;
  if (event.defaultPrevented) return;
  event.preventDefault();
  if ("signsOut" in form.dataset) return signOut();
  if ("filter" in form.dataset) return filter(form);
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const complaint = find(".form-error", form);
  complaint?.replaceChildren();
  form.ariaBusy = "true";
  try {
    await ("ask" in form.dataset ? ask(form) : send(form, submitter));
  } catch (error) {
    if (complaint) complaint.textContent = error.message;
    else toast(error.message, { isBad: true });
  }
  form.ariaBusy = null;
}

function signOut() {
  token.forget();
  location.assign("/sign-in");
}

function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refresh();
}

export function start() {
  document.addEventListener("submit", submit);
  find("[data-filter]")?.addEventListener("input", (event) => filter(event.currentTarget));
  for (const notice of JSON.parse(sessionStorage.getItem(NOTICES) ?? "[]")) toast(notice);
  sessionStorage.removeItem(NOTICES);
}
