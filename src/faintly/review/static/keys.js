// The keyboard, and the help that lists it.

import { $, define } from "./dom.js";

// Only these go on while they are held. A held X would drop and restore in turn.
const REPEATING = /^(arrow|page|[-+=[\]]$)/;
const MOVING = /^(arrow|page|home|end)/;

// Each binding is [keys, how the help writes them, what it does, action]. "^z" is Ctrl or Cmd+Z.
export function bindKeys(bindings) {
  define($("keys").querySelector("dl"), bindings.map(([, shown, meaning]) => [shown, meaning]));
  $("help").onclick = () => $("keys").showModal();
  addEventListener("keydown", (event) => {
    const key = (event.ctrlKey || event.metaKey ? "^" : "") + event.key.toLowerCase();
    if (event.altKey || $("keys").open || keptByControl(event.target, key)) return;
    const binding = bindings.find(([keys]) => keys.includes(key));
    if (!binding) return;
    event.preventDefault();
    if (event.target.matches("select")) event.target.blur();
    if (!event.repeat || REPEATING.test(key)) binding[3](key, event);
  });
  // After a click, the keys belong to the page again and not to the control.
  addEventListener("click", ({ detail }) => {
    if (detail && document.activeElement.matches("button, [type=range], [type=checkbox]")) document.activeElement.blur();
  });
  addEventListener("change", ({ target }) => target.matches("select") && target.blur());
}

// A closed menu keeps no arrow: Space opens it.
function keptByControl(target, key) {
  if (target.matches("[type=search]")) return key !== "arrowdown" && key !== "arrowup";
  if (target.matches("[type=range]")) return MOVING.test(key);
  return target.matches("button, input, select, a") && (key === " " || key === "enter");
}
