// The end of a timeline, which the server does not have yet: the turn that is streaming, and btw
// cards that wait to be logged.

import { element, find, parse } from "./dom.js";

/** Counts turns, so that the end of one does not clear the next. */
let turn = 0;
const tools = new Map();

/** Returns a function that removes the turn that is shown now. */
export function end() {
  const ended = turn;
  return () => {
    if (turn !== ended || !find("#draft")) return;
    clear();
    find("#draft").hidden = true;
  };
}

function clear() {
  find("#draft .pieces").replaceChildren();
  find("#draft .meta").textContent = "";
  tools.clear();
}

export function keepCard(html) {
  const card = parse(html).firstElementChild;
  if (!document.getElementById(card.id)) find("#loose")?.append(card);
}

document.addEventListener("refreshed", () => {
  for (const card of document.querySelectorAll("#loose > [id]")) {
    if (find(`.timeline > #${CSS.escape(card.id)}`)) card.remove();
  }
});

export function show(update) {
  const draft = find("#draft");
  if (!draft) return;
  if (update.type === "btw") return keepCard(update.html);
  const pieces = find(".pieces", draft);
  draft.hidden = false;
  switch (update.type) {
    case "started":
      turn += 1;
      clear();
      draft.className = `entry draft ${update.hue}`;
      find("h2", draft).textContent = update.name;
      find(".avatar", draft).textContent = [...update.name][0]?.toUpperCase();
      break;
    case "text":
    case "reasoning":
      if (pieces.lastChild?.className !== update.type) pieces.append(element("p", update.type));
      pieces.lastChild.append(update.text);
      break;
    case "notice":
      pieces.append(element("p", "notice sentence", update.text));
      break;
    case "progress":
      find(".meta", draft).textContent = update.text;
      break;
    case "tool_call":
      pieces.append(parse(update.html).firstElementChild);
      tools.set(update.id, pieces.lastChild);
      break;
    case "tool_result":
      tools.get(update.id)?.classList.replace("busy", update.failed ? "bad" : "good");
      tools.get(update.id)?.append(element("pre", "", update.text));
      break;
  }
}
