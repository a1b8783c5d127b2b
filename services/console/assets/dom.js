// Small helpers for the document.

export const find = (selector, within = document) => within.querySelector(selector);

export function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Only for markup that the server rendered. Any other text goes through `element`. */
export function parse(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content;
}

export function scrollToEnd(scroller = find("#scroller")) {
  scroller?.scrollTo(0, scroller.scrollHeight);
}

/** Makes a change, and follows it down unless the reader has scrolled away from the end. */
export function following(change, scroller = find("#scroller")) {
  const below = scroller && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  change();
  if (scroller && below < 60) scrollToEnd(scroller);
}

/** Bad news stays until it is dismissed. */
export function toast(text, { isBad = false } = {}) {
  const note = element("p", `toast sentence ${isBad ? "bad" : ""}`, text);
  const dismiss = element("button", "quiet", "Dismiss");
  dismiss.addEventListener("click", () => note.remove());
  note.append(dismiss);
  find("#toasts").append(note);
  if (!isBad) setTimeout(() => note.remove(), 10_000);
}
