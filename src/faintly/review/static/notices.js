// What went wrong stays in sight until it is dismissed or put right. A hint fades by itself.

import { $, element, say } from "./dom.js";

const HINT_MS = 6000;
const notices = new Map();
let hintTimer;

// A notice replaces any earlier one on its topic.
export function notify(topic, text) {
  withdraw(topic);
  const close = element("button", { className: "push", onclick: () => withdraw(topic) }, "Dismiss");
  notices.set(topic, element("div", { className: "notice row", role: "alert" }, element("span", {}, text), close));
  $("notices").prepend(notices.get(topic));
}

export function withdraw(topic) {
  notices.get(topic)?.remove();
  notices.delete(topic);
}

export function hint(text) {
  say("hint", text);
  clearTimeout(hintTimer);
  hintTimer = setTimeout(() => say("hint", ""), HINT_MS);
}
