// The pending requests. The list only grows at its end, and loses a card only when the person clears it.

import { operate } from "./api.js";
import { Card } from "./card.js";
import { button, empty, fill, h, heading, link } from "./dom.js";

const PAGE = 50;
const MOST = 1000;
const titles = new Map();

/** One look covers the newest threads. An older one goes by its id. */
async function learnTitles(interactions, grants) {
  if (!grants.includes("threads.read") || interactions.every((it) => titles.has(it.thread_id))) return;
  const { threads } = await operate("thread_list", { limit: 200 });
  for (const { thread_id } of interactions) titles.set(thread_id, titles.get(thread_id));
  for (const { id, name, title } of threads) titles.set(id, title || name || id);
}

export function inboxView({ grants, report }) {
  const cards = new Map();
  const list = h("div.stack");
  const nothing = Object.assign(empty("Nothing is waiting", "Requests appear here as agents make them."), { hidden: true });
  const clear = Object.assign(button("Clear answered", clearAnswered, "quiet"), { disabled: true });
  const more = Object.assign(button("Show more", showMore), { hidden: true });
  let limit = PAGE;

  function clearAnswered() {
    for (const card of cards.values()) if (!card.pending) card.element.remove();
    list.closest("main").focus({ preventScroll: true });
    [clear.disabled, nothing.hidden] = [true, list.hasChildNodes()];
  }

  function showMore() {
    limit = Math.min(limit + PAGE, MOST);
    refresh().catch(report);
  }

  async function refresh() {
    const { interactions, next_cursor } = await operate("interaction_list", { limit });
    await learnTitles(interactions, grants);
    for (const interaction of interactions.filter(({ id }) => !cards.has(id))) {
      const threadTitle = titles.get(interaction.thread_id);
      const card = new Card(interaction, { grants, threadTitle, onsettled: () => (clear.disabled = false) });
      cards.set(interaction.id, card);
      list.append(card.element);
    }
    [nothing.hidden, more.hidden] = [list.hasChildNodes(), !next_cursor || limit === MOST];
    const listed = new Set(interactions.map(({ id }) => id));
    for (const [id, card] of cards) if (card.pending && !listed.has(id)) await card.refresh();
  }

  return { element: h("div.stack", heading("Inbox", clear), nothing, list, more), refresh, watches: "inbox" };
}

/** Where a notice's link leads: one request, in any status. */
export function requestView({ query, grants }) {
  const place = h("div");
  let card;

  async function refresh() {
    if (card) return card.pending && card.refresh();
    const interaction = await operate("interaction_get", { interaction_id: query.get("interaction") });
    await learnTitles([interaction], grants);
    card = new Card(interaction, { grants, threadTitle: titles.get(interaction.thread_id) });
    fill(place, card.element);
  }

  return { element: h("div.stack", heading("Request", link({}, "All that are waiting")), place), refresh, watches: "inbox" };
}
