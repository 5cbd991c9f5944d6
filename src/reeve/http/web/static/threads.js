// The list of threads, and one thread as it happens.

import { follow, operate } from "./api.js";
import { badge, button, empty, fill, h, heading, link, moment } from "./dom.js";
import { Timeline } from "./timeline.js";

const PAGE = 50;
const MOST = 1000;
const EVENTS = 500;
const STATES = { queued: "running", parked: "waiting" };

export function threadsView({ report }) {
  const rows = new Map();
  const list = h("div.card.rows", { hidden: true });
  const nothing = Object.assign(empty("There are no threads yet", "Start one with reeve run."), { hidden: true });
  const more = Object.assign(button("Show older", showOlder), { hidden: true });
  let limit = PAGE;

  function showOlder() {
    limit = Math.min(limit + PAGE, MOST);
    refresh().catch(report);
  }

  async function refresh() {
    const { threads, next_cursor } = await operate("thread_list", { limit });
    let previous;
    for (const { id, name, title, cwd, status, updated_at } of threads) {
      if (!rows.has(id)) {
        rows.set(id, link({ thread: id })); // a row is kept, because it may have the focus
        previous ? previous.after(rows.get(id)) : list.prepend(rows.get(id));
      }
      const subject = h("span.subject", h("strong", title || "No prompt"), h("small", `${name ?? id} · ${cwd}`));
      previous = fill(rows.get(id), subject, h("span.state", badge(STATES[status] ?? status), moment(updated_at)));
    }
    [nothing.hidden, list.hidden, more.hidden] = [rows.size > 0, rows.size === 0, !next_cursor || limit === MOST];
  }

  return { element: h("div.stack", heading("Threads"), nothing, list, more), refresh, watches: "threads" };
}

export function threadView({ query, grants, signal, report }) {
  const [top, place, waiting] = [h("div"), h("div"), h("div.waiting")];
  const earlier = Object.assign(button("Show earlier events", () => watch(after - 4 * EVENTS, false)), { hidden: true });
  let thread, after, watching;

  function watch(from, keepUp) {
    watching?.abort();
    watching = new AbortController();
    after = Math.max(0, from);
    earlier.hidden = after === 0;
    const timeline = new Timeline(thread);
    fill(place, timeline.element);
    follow(thread.id, after, watching.signal, (events) => {
      const page = document.documentElement;
      const atEnd = page.scrollHeight - scrollY - innerHeight < 80;
      for (const event of events) timeline.add(event);
      if (atEnd && (keepUp || scrollY > 0)) scrollTo(0, page.scrollHeight);
    }).catch(report);
  }

  /** These are links and not buttons, because the timeline moves. They include a delegated thread's requests. */
  function showWaiting(pending) {
    const ids = pending.map(({ id }) => id).join();
    if (waiting.dataset.ids === ids) return;
    waiting.dataset.ids = ids;
    const row = ({ id, title }) => link({ interaction: id }, badge("waiting"), h("span.subject", title), h("strong", "Review"));
    fill(waiting, pending.slice(0, 3).map(row));
  }

  async function refresh() {
    if (thread) return showWaiting((await operate("interaction_list", { threads: [thread.id], limit: 3 })).interactions);
    thread = await operate("thread_get", { thread_id: query.get("thread") });
    if (signal.aborted) return;
    const audit = grants.includes("audit.read") && link({ view: "audit", thread_id: thread.id }, "Its audit");
    fill(top, heading(thread.name ?? (thread.title || thread.id), audit), h("small", `${thread.id} · ${thread.cwd}`));
    if (grants.includes("interactions.read")) showWaiting(thread.pending);
    watch(thread.seq - EVENTS, true);
  }

  signal.addEventListener("abort", () => watching?.abort());
  return { element: h("div.stack", top, earlier, place, waiting), refresh, watches: "inbox" };
}
