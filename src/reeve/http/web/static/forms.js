// The controls that answer a request. Each form gives its fields and its buttons, and calls `send(operation, arguments)`.

import { button, field, h } from "./dom.js";

const CONFIRMATION = "destroy";

function textInput(name, enter) {
  function onkeydown(event) {
    if (event.key === "Enter" && !event.isComposing && !event.repeat) enter();
  }
  return h("input", { name, onkeydown, autocomplete: "off" });
}

export function permissionForm({ effect, options }, send, complain) {
  const first = (kind) => options.find((option) => option.kind === kind);
  const reason = textInput("reason", () => respond(first("reject_once")));
  // It has no name, so it is no part of the draft and has to be typed each time.
  const typed = effect === "destroy" && textInput("", () => first("allow_once") && respond(first("allow_once")));
  if (typed) Object.assign(typed, { autocapitalize: "off", spellcheck: false });

  function respond(option) {
    if (!option) return send("interaction_respond", { cancelled: true });
    const { option_id, kind } = option;
    if (kind.startsWith("reject")) return send("interaction_respond", { option_id, reason: reason.value });
    if (!typed || typed.value.trim().toLowerCase() === CONFIRMATION) return send("interaction_respond", { option_id });
    complain(`Type “${CONFIRMATION}” to approve this.`);
    typed.focus();
  }

  const look = (kind) => (kind !== "allow_once" ? "plain" : typed ? "danger" : "primary");
  return {
    fields: h("div.fields", field("Reason, if you deny", reason), typed && field(`Type “${CONFIRMATION}” to approve`, typed)),
    buttons: [
      options.map((option) => button(option.label, () => respond(option), look(option.kind))),
      !first("reject_once") && button("Dismiss", () => respond()),
    ],
  };
}

export function questionForm({ questions }, send) {
  const parts = questions.map(questionFields);
  const decline = () => send("interaction_answer", { declined: true, reason: reason.value });
  const reason = textInput("reason", decline);
  return {
    fields: [parts.map((part) => part.element), field("Reason, if you decline", reason)],
    buttons: [
      button("Answer", () => send("interaction_answer", { answers: parts.map((part) => part.answer()) }), "primary"),
      button("Decline", decline),
    ],
  };
}

function questionFields({ id, prompt, options }) {
  const boxes = options.map((_, number) => h("input", { type: "checkbox", name: `${id}/${number}` }));
  const text = h("textarea", { name: `${id}/text`, rows: 2 });
  const choice = ({ label, description }, number) =>
    h("label.choice", boxes[number], h("span", label, description && h("small", description)));
  return {
    element: h("fieldset", h("legend", prompt), options.map(choice), field(options.length ? "Or in your own words" : "Your answer", text)),
    answer: () => ({
      question_id: id,
      options: options.filter((_, number) => boxes[number].checked).map((option) => option.label),
      text: text.value,
    }),
  };
}
