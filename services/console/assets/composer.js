// The box under a timeline, and the btw overlay above it. The button and `/btw` both end in `btw`.

import { element, find, following, parse, scrollToEnd, toast } from "./dom.js";
import { keepCard } from "./draft.js";
import { refresh } from "./live.js";
import { answer, post } from "./server.js";

const COMMAND = /^\s*\/btw(\s+|$)/i;

function write(form, text) {
  form.elements.text.value = text;
  holdStill(form);
}

/** While there is text, what sending does stays as it was when the typing began. */
function holdStill(form) {
  form.toggleAttribute("data-own", form.elements.text.value !== "");
}

function giveBack(form, text) {
  write(form, [text, form.elements.text.value].filter(Boolean).join("\n"));
}

async function send(form, text) {
  const [url, isAside] = [form.action, "aside" in form.dataset];
  const bubble = element("p", "said typed pending", text);
  write(form, "");
  find("#loose")?.append(bubble);
  scrollToEnd();
  try {
    if (isAside) keepCard(await answer(url, text, () => {}));
    else await post(url, { text });
    document.addEventListener("refreshed", () => bubble.remove(), { once: true });
    if (find("#latest")) history.replaceState(null, "", location.pathname);
    await refresh();
    scrollToEnd();
  } catch (error) {
    bubble.remove();
    giveBack(form, text);
    toast(error.message, { isBad: true });
  }
}

/** Opens the overlay, which begins with the exchanges that the timeline shows. */
function openOverlay() {
  const [overlay, exchanges] = [find("#btw"), find("#btw .exchanges")];
  if (!exchanges.hasChildNodes()) {
    for (const card of document.querySelectorAll(".timeline .btw")) {
      exchanges.appendChild(card.cloneNode(true)).removeAttribute("id");
    }
  }
  overlay.hidden = false;
  scrollToEnd(overlay);
  return overlay;
}

async function btw(form) {
  const text = form.elements.text.value.replace(COMMAND, "").trim();
  const overlay = openOverlay();
  write(form, text ? "" : "/btw ");
  form.elements.text.focus();
  if (!text) return;

  const card = element("article", "btw");
  const [asked, reply] = [element("p", "asked", text), element("p", "writing")];
  asked.prepend(element("span", "tag", "btw"));
  card.append(asked, reply);
  find(".exchanges", overlay).append(card);
  scrollToEnd(overlay);
  try {
    const onText = (piece) => following(() => reply.append(piece), overlay);
    const html = await answer(form.dataset.btw, text, onText);
    following(() => card.replaceChildren(...parse(html).firstElementChild.childNodes), overlay);
    following(() => keepCard(html));
  } catch (error) {
    reply.replaceWith(element("p", "form-error", error.message));
  }
}

export function start() {
  const form = find("#composer");
  if (!form) return;
  form.addEventListener("input", () => holdStill(form));
  find("[data-btw-button]", form).addEventListener("click", () => btw(form));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = form.elements.text.value;
    if (COMMAND.test(text) || "onlyBtw" in form.dataset) btw(form);
    else if (text.trim()) send(form, text);
  });
  form.elements.text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
}
