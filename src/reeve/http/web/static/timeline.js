// A thread's events as a list. Each call is one entry, which its later events update in place.

import { answerWords, diff } from "./detail.js";
import { badge, fill, h, link, moment, output, visible } from "./dom.js";

// The events that are one sentence.
const NOTES = {
  thread_started: (it) => it.parent && ["Branched from ", link({ thread: it.parent }, it.parent)],
  environment_refreshed: (it) => `${it.by} refreshed the environment`,
  interrupt_requested: (it) => `${it.by} ${it.superseded ? "sent a new prompt" : "interrupted the turn"}`,
  compacted: () => "The agent's history was compacted",
  delegation_ended: (it) => ["Work delegated to ", link({ thread: it.thread_id }, it.thread_id), " has ended"],
  egress_refused: (it) => `The sandbox denied a connection to ${it.host}:${it.port}`,
  edit_undone: (it) => `${it.by} undid the edit of ${it.path}`,
  notice: (it) => it.text,
};

class Call {
  #summary = h("span.subject");
  #effect = h("span");
  #state = h("span");
  #verdict = h("small");
  #request = h("div.stack");
  #output = Object.assign(output(), { hidden: true });
  #touched = false;

  constructor(title) {
    const summary = h("summary.line", { onclick: () => (this.#touched = true) }, this.#effect, this.#summary, this.#state);
    this.element = h("details.card.call", summary, h("div.stack", this.#verdict, this.#request, this.#output));
    fill(this.#summary, h("code", title));
  }

  judged({ title, hosts, verdict }) {
    fill(this.#effect, badge(verdict.effect));
    fill(this.#summary, h("code", title), hosts.join() !== "local" && h("small", hosts.join(", ")));
    fill(this.#verdict, `Verdict: ${verdict.decision}. ${verdict.reason}`);
  }

  asked({ id, context }) {
    this.mark("waiting");
    fill(this.#request, context.diff && diff(context.diff), link({ interaction: id }, "The request in full"));
  }

  mark(state, label) {
    fill(this.#state, badge(state, label));
  }

  print(text, open) {
    fill(this.#output, text.trimEnd()).hidden = !text.trim();
    if (!this.#touched) this.element.open = open;
  }

  finished({ status, text, exit_status, job }) {
    this.mark(job ? "running" : exit_status ? "failed" : status, job ? "in background" : exit_status ? `exit ${exit_status}` : status);
    this.print(text, status === "failed" || status === "unknown");
  }

  printing(text) {
    this.print(text, true);
    this.#output.scrollTop = this.#output.scrollHeight;
  }
}

export class Timeline {
  element = h("ol.timeline");
  #calls = new Map();
  #askers = new Map();
  #snapshot;
  #draft;
  #said;

  constructor(snapshot) {
    this.#snapshot = snapshot;
  }

  add(event) {
    if (["replied", "turn_ended", "notice", "fell_behind"].includes(event.type)) this.#dropDraft();
    const note = NOTES[event.type]?.(event);
    if (note) this.#note(event, note);
    this.#addTalk(event);
    this.#addCall(event);
    if (event.seq === this.#snapshot.seq && this.#snapshot.draft) this.#extendDraft(this.#snapshot.draft);
  }

  #addTalk(event) {
    switch (event.type) {
      case "turn_queued":
        return this.#speech(event, "person", event.by, event.prompt || "Carry on.");
      case "steered":
        return this.#speech(event, "person", event.by, event.text);
      case "text":
        return this.#extendDraft(event.text);
      case "replied":
        this.#said = event.reply.text?.trim();
        return this.#said && this.#speech(event, "agent", event.model, this.#said);
      case "turn_ended": {
        const { status, text, error, finding } = event;
        if (text.trim() && text.trim() !== this.#said) this.#speech(event, "agent", "The agent", text.trim());
        return this.#note(event, [badge(finding?.verdict ?? status), " ", error?.message ?? finding?.summary ?? "The turn ended"]);
      }
    }
  }

  #addCall(event) {
    switch (event.type) {
      case "call_judged":
        return this.#call(event.call_id).judged(event);
      case "call_started":
        return this.#call(event.call_id).mark("running");
      case "output":
        return this.#call(event.call_id).printing(event.text);
      case "call_finished":
        return this.#call(event.call_id).finished(event);
      case "job_ended":
        return this.#call(event.outcome.call_id).finished(event.outcome);
      case "agent_acted":
        return this.#call(event.seq, `The agent reports: ${event.title}`).finished({ ...event, status: event.failed ? "failed" : "ok" });
      case "interaction_opened": {
        const { id, call_id, title } = event.interaction;
        this.#askers.set(id, this.#call(call_id, title));
        return this.#askers.get(id).asked(event.interaction);
      }
      case "interaction_settled": {
        const words = answerWords(event.answer);
        this.#askers.get(event.interaction_id)?.mark(event.status);
        return this.#note(event, [badge(event.status), ` by ${event.by}`, words && `: ${words}`]);
      }
    }
  }

  /** A call can end without having been judged, or have begun before the first event that is shown. */
  #call(id, title = "A call") {
    if (!this.#calls.has(id)) {
      this.#calls.set(id, new Call(title));
      this.element.append(h("li", this.#calls.get(id).element));
    }
    return this.#calls.get(id);
  }

  #speech({ at }, role, who, text) {
    const entry = h(`li.speech.${role}`, h("div.line", h("strong.subject", who), at && moment(at)), h("p.prose", text));
    return this.element.appendChild(entry);
  }

  #note({ at }, words) {
    this.element.append(h("li.note.line", h("span", words), at && moment(at)));
  }

  #extendDraft(text) {
    this.#draft ??= this.#speech({}, "agent", "The agent is writing…", "");
    this.#draft.lastChild.append(visible(text));
  }

  #dropDraft() {
    this.#draft?.remove();
    this.#draft = undefined;
  }
}
