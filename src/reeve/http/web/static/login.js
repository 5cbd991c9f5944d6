// The way in. Only the press of a button uses a link up, so a preview or a scanner that opens it does not.

import { logIn } from "./api.js";
import { field, fill, h } from "./dom.js";

const WANTED = "reeve-wanted";
const WANTED_MS = 30 * 60_000;

export const linkToken = (text) => /(?:^|#login=)(reeve_\w+)/.exec(text.trim())?.[1];

/** A login link usually opens in another tab, which should go on to what this one was asked for. */
function destination() {
  const { query, at } = JSON.parse(localStorage.getItem(WANTED)) ?? {};
  localStorage.removeItem(WANTED);
  return location.search || (Date.now() - at < WANTED_MS ? query : "");
}

export function loginView(enter) {
  if (location.search) localStorage.setItem(WANTED, JSON.stringify({ query: location.search, at: Date.now() }));
  const problem = h("p.problem", { role: "alert" });
  const pasted = h("input", { type: "password", autocomplete: "off", required: true });
  const submit = h("button.primary", "Log in");
  const form = h("form.card.login", { onsubmit });
  let given = linkToken(location.hash);

  async function onsubmit() {
    const token = given ?? linkToken(pasted.value);
    if (!token) return fill(problem, "That is not a login link. Paste all of it.");
    submit.disabled = true;
    try {
      await logIn(token);
      enter(destination());
    } catch (error) {
      if (error.kind === "unauthenticated") given = undefined;
      submit.disabled = false;
      fill(problem, error.message);
      draw().querySelector("input, button").focus();
    }
  }

  function draw() {
    const withLink = h("p", "This link works once, and logs in this browser.");
    const without = [
      h("p", "Open a login link, or paste it here. To make one, run this where Reeve runs:"),
      h("pre.command", "reeve tokens link YOUR-NAME"),
      field("Login link", pasted),
    ];
    return fill(form, h("h1", "Log in to Reeve"), given ? withLink : without, submit, problem);
  }

  return draw();
}
