// Starts a page's scripts, and handles the controls that only show and hide things.

import * as composer from "./composer.js";
import { element, find, following, parse, scrollToEnd } from "./dom.js";
import * as forms from "./forms.js";
import * as live from "./live.js";
import { request } from "./server.js";

/** Fills in the parts that are fetched only once they are shown. */
function loadShown() {
  for (const part of document.querySelectorAll("details[data-load][open], div[data-load]")) {
    if (part.hidden) continue;
    const url = part.dataset.load;
    delete part.dataset.load;
    request(url)
      .then(async (response) => parse(await response.text()))
      .catch((error) => element("p", "form-error", error.message))
      .then((content) => {
        const fill = () => part.append(content);
        // A drawer was opened to be read from its top.
        if (part.matches(".drawer")) fill();
        else following(fill);
      });
  }
}

function reveal(button) {
  const drawer = document.getElementById(button.dataset.reveals);
  drawer.hidden = !drawer.hidden;
  button.ariaExpanded = String(!drawer.hidden);
  find("input[name=text]", drawer)?.focus();
  loadShown();
}

function closeOverlay() {
  if (find("#btw")?.hidden !== false) return;
  find("#btw").hidden = true;
  find("#composer textarea")?.focus();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if (button.dataset.opens) document.getElementById(button.dataset.opens).showModal();
  if (button.dataset.reveals) reveal(button);
  if ("togglesPanel" in button.dataset) document.body.classList.toggle("shows-panel");
  if ("closes" in button.dataset) {
    button.closest("dialog")?.close();
    closeOverlay();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeOverlay();
  const field = find("[type=search], #composer textarea");
  if (event.key === "/" && field && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    field.focus();
  }
});

// `toggle` does not bubble.
document.addEventListener("toggle", loadShown, { capture: true });
document.addEventListener("refreshed", loadShown);

/** Does nothing on a page that has no sections, such as the sign-in page. */
export function start() {
  if (!find("nav")) return;
  find(`nav [data-name="${find("nav").dataset.section}"]`).ariaCurrent = "page";
  scrollToEnd();
  loadShown();
  composer.start();
  forms.start();
  live.start();
}

start();
