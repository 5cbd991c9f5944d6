// Chooses the view from the address, and refreshes it when the pulse says that its list has changed.
//
// A view is a function of {query, grants, signal, report} that returns {element, refresh, watches}. `refresh` is called
// at the start, and again whenever the pulse's value named by `watches` changes.

import { PROOF, logOut, pause, takePulse } from "./api.js";
import { auditView } from "./audit.js";
import { empty, fill } from "./dom.js";
import { inboxView, requestView } from "./inbox.js";
import { linkToken, loginView } from "./login.js";
import { threadView, threadsView } from "./threads.js";

const PULSE_MS = 1000;
const HIDDEN_PULSE_MS = 15_000;
const PASSING = ["unavailable", "deadline_exceeded", "resource_exhausted", "canceled"];

const [main, nav, trouble] = ["main", "nav", "#trouble"].map((selector) => document.querySelector(selector));
const tabs = [...nav.querySelectorAll("a")];
let shown = new AbortController();

function route(query) {
  if (query.has("interaction")) return ["inbox", requestView];
  if (query.has("thread")) return ["threads", threadView];
  const views = { inbox: inboxView, threads: threadsView, audit: auditView };
  const tab = (tabs.find((it) => it.dataset.tab === query.get("view")) ?? tabs.find((it) => !it.hidden) ?? tabs[0]).dataset.tab;
  return [tab, views[tab]];
}

function leave() {
  shown.abort();
  shown = new AbortController();
  fill(trouble);
  return shown.signal;
}

function showLogin() {
  leave();
  nav.hidden = true;
  document.title = "Log in · Reeve";
  fill(main, loginView((query) => go(query, "replaceState")));
  main.querySelector("input, button").focus();
}

function showPulse({ principal, grants, pending }) {
  nav.hidden = false;
  for (const tab of tabs) tab.hidden = !grants.includes(tab.dataset.grant);
  for (const [id, text] of Object.entries({ who: principal, count: String(pending || "") })) {
    const element = document.getElementById(id);
    if (element.textContent !== text) fill(element, text);
  }
  document.title = pending ? `(${pending}) Reeve` : "Reeve";
}

function open(grants, signal, report) {
  const query = new URLSearchParams(location.search);
  const [current, make] = route(query);
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.tab === current ? "page" : null;
  const view = make({ query, grants, signal, report });
  fill(main, view.element).focus({ preventScroll: true });
  scrollTo(0, 0);
  return view;
}

async function show() {
  if (linkToken(location.hash) || !localStorage.getItem(PROOF)) return showLogin();
  const signal = leave();
  let view, seen;

  function report(error) {
    if (signal.aborted) return;
    if (error.kind === "unauthenticated") return showLogin();
    if (PASSING.includes(error.kind)) return fill(trouble, `${error.message} What you see may be out of date.`);
    leave();
    fill(main, empty("This cannot be shown", error.message));
  }

  while (!signal.aborted) {
    try {
      const pulse = await takePulse();
      if (signal.aborted) return;
      showPulse(pulse);
      view ??= open(pulse.grants, signal, report);
      const mark = pulse[view.watches] ?? "";
      if (mark !== seen && (seen === undefined || !document.hidden)) {
        await view.refresh();
        seen = mark;
      }
      fill(trouble);
    } catch (error) {
      report(error);
    }
    await pause(document.hidden ? HIDDEN_PULSE_MS : PULSE_MS);
  }
}

function go(query, how = "pushState") {
  history[how](null, "", location.pathname + query);
  show();
}

// Links stay within the page, so that drafts outlive a look at another view.
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.search);
});
document.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("logout").onclick = () =>
  logOut().then(
    () => location.reload(),
    (error) => alert(`You are still logged in. ${error.message}`),
  );
addEventListener("popstate", show);
addEventListener("storage", (event) => event.key === PROOF && show()); // another tab has logged in or out
show();
