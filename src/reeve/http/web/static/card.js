// One request. Its height stays the same when it is settled, so the buttons of the requests below it do not move.

import { operate } from "./api.js";
import { answerWords, permissionDetail } from "./detail.js";
import { badge, fill, h, link, moment } from "./dom.js";
import { permissionForm, questionForm } from "./forms.js";

const ARMING_MS = 600; // a click this soon after a card appears was meant for something else
const ENDINGS = { approved: "Approved", rejected: "Denied", answered: "Answered", cancelled: "Dismissed", expired: "Expired" };
const drafts = new Map(); // only in memory, since a person may type a secret

export class Card {
  #id;
  #buttons = h("div.buttons");
  #outcome = h("p.outcome", { role: "status", tabIndex: -1 });
  #problem = h("p.problem", { role: "alert" });
  #sending = false;
  #ready = false;
  #onsettled;
  pending = true;

  constructor(interaction, { grants, threadTitle, onsettled }) {
    const { id, kind, effect, thread_id, created_at, status, questions } = interaction;
    const [asks, answerable] = [kind === "clarification", status === "pending" && grants.includes("interactions.write")];
    const form = answerable && (asks ? questionForm : permissionForm)(interaction, this.#send, this.#complain);
    const thread = grants.includes("threads.read") ? link({ thread: thread_id }, threadTitle ?? thread_id) : thread_id;
    [this.#id, this.#onsettled] = [id, onsettled];
    this.element = h(
      `article.card.request.is-${asks ? "question" : effect}`,
      { id, ariaLabel: `${asks ? "Question" : "Permission request"} ${id}`, oninput: () => this.#keepDraft() },
      h("header.line", badge(asks ? "question" : effect), h("span.subject", thread), link({ interaction: id }, moment(created_at))),
      asks ? !form && questions.map(({ prompt }) => h("p.prose", prompt)) : permissionDetail(interaction),
      form && form.fields,
      h("div", { className: status === "pending" ? "decision" : "" }, status === "pending" && this.#buttons, this.#outcome),
      this.#problem,
    );
    fill(this.#buttons, form ? form.buttons : h("small", "You may look, but answering needs the grant interactions.write."));
    this.#restoreDraft();
    this.#setReady(false);
    setTimeout(() => this.#setReady(true), ARMING_MS);
    this.#settle(interaction);
  }

  /** Find out whether it has been settled elsewhere, and by whom. */
  async refresh() {
    if (this.#sending) return;
    try {
      this.#settle(await operate("interaction_get", { interaction_id: this.#id }));
    } catch (error) {
      if (error.kind !== "not_found") throw error;
      this.#close("cancelled", "Removed with its thread");
    }
  }

  #send = async (operation, parameters) => {
    if (!this.#ready || !this.pending) return;
    this.#complain("");
    this.#setReady(false);
    this.#sending = true;
    try {
      this.#settle(await operate(operation, { interaction_id: this.#id, ...parameters }));
    } catch (error) {
      // Another answer may have won, or this one may have arrived and only the reply been lost.
      const now = await operate("interaction_get", { interaction_id: this.#id }).catch(() => null);
      if (now) this.#settle(now, error.kind === "failed_precondition");
      if (this.pending) this.#complain(`${error.message} What you typed is kept.`);
    }
    this.#sending = false;
    this.#setReady(true);
  };

  #complain = (message) => fill(this.#problem, message);

  /** Not `disabled`, which would take the focus away. */
  #setReady(ready) {
    this.#ready = ready;
    for (const button of this.#buttons.querySelectorAll("button")) button.ariaDisabled = String(!ready);
  }

  #settle({ status, answer, answered_by, updated_at }, lost = false) {
    if (status === "pending") return;
    const [by, words] = [status !== "expired" && ` by ${answered_by}`, answer && answerWords(answer)];
    const ending = h("strong", lost && "Your answer came too late. ", ENDINGS[status], by);
    this.#close(status, ending, " at ", moment(updated_at), words && `: ${words}`);
  }

  #close(status, ...words) {
    if (!this.pending) return;
    this.pending = false;
    drafts.delete(this.#id);
    fill(this.#outcome, h("span", words)).classList.add(`is-${status}`);
    if (this.#buttons.contains(document.activeElement)) this.#outcome.focus({ preventScroll: true });
    for (const control of this.element.querySelectorAll("input, textarea")) {
      Object.assign(control, { readOnly: true, tabIndex: -1, onclick: () => false });
    }
    this.element.classList.add("settled");
    this.#onsettled?.();
  }

  #controls() {
    const named = [...this.element.querySelectorAll("[name]")].filter((control) => control.name);
    return named.map((control) => [control, control.type === "checkbox" ? "checked" : "value"]);
  }

  #keepDraft() {
    drafts.set(this.#id, this.#controls().map(([control, property]) => control[property]));
  }

  #restoreDraft() {
    const draft = drafts.get(this.#id);
    if (draft) this.#controls().forEach(([control, property], number) => (control[property] = draft[number]));
  }
}
