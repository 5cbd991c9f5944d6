// Building the page. Every string becomes a text node here, so nothing that a model or a tool wrote can be markup.

// Controls, and characters that are invisible or reorder text. Emoji and some scripts need the two joiners.
const HIDDEN = /(?![\n\t]|(?<=[^\0-\x7f])[\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

export function visible(text) {
  return text.replace(HIDDEN, (character) => {
    const hex = character.codePointAt(0).toString(16);
    return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\u{${hex}}`;
  });
}

/** `h("p.note", {id: "a"}, "text", node)`. The properties are optional, and children that are falsy are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

export const button = (label, onclick, look = "plain") => h(`button.${look}`, { type: "button", onclick }, label);
export const field = (label, control) => h("label.field", h("span", label), control);
export const link = (query, ...children) => h("a", { href: `?${new URLSearchParams(query)}` }, children);
export const badge = (kind, label = kind) => h("span", { className: `badge is-${kind}` }, label);
export const empty = (title, hint) => h("div.empty", h("strong", title), h("p", hint));
export const heading = (title, ...beside) => h("div.heading", h("h1", title), beside);

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** In the reader's time zone, with the date unless it is today's. */
export function moment(stamp) {
  const at = new Date(stamp);
  const day = at.toDateString() === new Date().toDateString() ? "" : `${DAY.format(at)} `;
  return h("time", { dateTime: stamp, title: stamp }, day + TIME.format(at));
}

/** A box that scrolls, and that the keyboard can reach. */
export const output = (...children) => h("pre.output", { tabIndex: 0 }, children);
