// The audit, newest first. Its filters are in the address, so a search can be linked to.

import { operate } from "./api.js";
import { badge, button, empty, field, fill, h, heading, link, moment } from "./dom.js";

const COLUMNS = ["When", "Who", "What", "Effect", "Verdict", "Outcome"];
const FILTERS = [
  { name: "user", label: "Person" },
  { name: "host", label: "Host" },
  { name: "thread_id", label: "Thread" },
  { name: "effect", label: "Effect", choices: ["read", "change", "opaque", "destroy"] },
  { name: "decision", label: "Verdict", choices: ["allow", "ask", "deny"] },
  { name: "since", label: "From", type: "datetime-local" },
  { name: "until", label: "Until", type: "datetime-local" },
];

function control({ name, choices, type = "text" }, value) {
  if (!choices) return h("input", { name, type, value, autocapitalize: "off", spellcheck: false });
  const option = (choice) => h("option", { value: choice, selected: choice === value }, choice || "any");
  return h("select", { name }, ["", ...choices].map(option));
}

function row(entry) {
  const { at, user, answered_by, action, title, hosts, effect, decision, reason, thread_id, error, exit_status } = entry;
  const where = [action, hosts.join(", "), thread_id && link({ thread: thread_id }, thread_id)].filter(Boolean);
  const what = thread_id
    ? [h("code", title), h("small", where.map((part, number) => [number > 0 && " · ", part])), decision !== "allow" && h("small", reason)]
    : h("small", `${action} ${title}`);
  return h(
    "tr",
    h("td", moment(at)),
    h("td", user, answered_by && h("small", `answered by ${answered_by}`)),
    h("td.what", what),
    h("td", effect && badge(effect)),
    h("td", (thread_id || decision === "deny") && decision && badge(decision)),
    h("td", badge(exit_status ? "failed" : entry.outcome, exit_status ? `exit ${exit_status}` : (error ?? entry.outcome))),
  );
}

export function auditView({ query, report }) {
  const fields = FILTERS.map((filter) => field(filter.label, control(filter, query.get(filter.name) ?? "")));
  const form = h("form.filters", { onsubmit: search }, fields, h("button.primary", "Filter"));
  const open = matchMedia("(min-width: 641px)").matches || FILTERS.some(({ name }) => query.has(name));
  const [results, problem] = [h("div"), h("p.problem", { role: "alert" })];
  const older = Object.assign(button("Show older", () => load(shown).catch(report)), { hidden: true });
  let shown;

  function search() {
    refresh().catch(report);
  }

  async function load(listing) {
    const { filters, cursor, body } = listing;
    const { entries, next_cursor } = await operate("audit_list", { ...filters, cursor });
    if (listing !== shown || listing.cursor !== cursor) return; // a later search or press has overtaken it
    body.append(...entries.map(row));
    [listing.cursor, older.hidden] = [next_cursor, !next_cursor];
    if (cursor) return;
    const head = h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name))));
    fill(results, entries.length ? h("div.card.audit", h("table", head, body)) : empty("Nothing matches", "Try fewer filters."));
  }

  async function refresh() {
    const given = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    const typed = ([name, value]) => [name, form.elements[name].type === "datetime-local" ? new Date(value) : value];
    history.replaceState(null, "", `?${new URLSearchParams([["view", "audit"], ...given])}`);
    shown = { filters: Object.fromEntries(given.map(typed)), body: h("tbody") };
    older.hidden = true;
    fill(problem);
    try {
      await load(shown);
    } catch (error) {
      if (!["not_found", "invalid_argument"].includes(error.kind)) throw error;
      fill(results);
      fill(problem, error.message);
    }
  }

  const filters = h("details.card.search", { open }, h("summary", "Filters"), form);
  return { element: h("div.stack.wide", heading("Audit"), filters, problem, results, older), refresh };
}
