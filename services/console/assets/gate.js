// A browser sends no token when it follows a link, so it always gets the sign-in page. This script
// asks again with the token and shows that answer instead, or else shows the form.

import { element, find } from "./dom.js";
import { start } from "./main.js";
import { post, send } from "./server.js";
import * as token from "./token.js";

const isSignIn = location.pathname === "/sign-in";

/** Fails unless the console accepts the token. */
async function wanted(headers = {}) {
  const url = isSignIn ? `${location.origin}/` : location.href;
  const response = await send(url, { headers: { accept: "text/html", ...headers } });
  if (response.status === 401) throw new Error((await response.json()).error.message);
  return response;
}

async function show(response) {
  const text = await response.text();
  if (response.redirected || isSignIn) history.replaceState(null, "", response.url);
  if (response.headers.get("content-type")?.startsWith("text/html")) {
    const page = new DOMParser().parseFromString(text, "text/html");
    [document.title, document.body] = [page.title, page.body];
    start();
  } else {
    document.title = "Threadle";
    document.body.replaceChildren(element("pre", "whole", text));
  }
}

function ask(error) {
  find(".form-error").textContent = error?.message ?? "";
  find(".gate").hidden = false;
  find("[name=token]").focus();
}

async function enter() {
  const code = isSignIn && new URLSearchParams(location.search).get("code");
  try {
    if (code) token.keep(await (await post("/sign-in", { code })).text());
  } catch (error) {
    if (!token.kept()) throw error;
  }
  if (token.kept()) await show(await wanted());
  else ask();
}

async function signIn(pasted) {
  await wanted({ authorization: `Bearer ${pasted}` });
  token.keep(pasted);
  location.reload();
}

find("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim()).catch(ask);
});
enter().catch(ask);
