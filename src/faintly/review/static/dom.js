// Small helpers for the page. Text only ever goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function define(list, pairs) {
  const entry = ([term, value]) => [element("dt", {}, term), element("dd", {}, `${value}`)];
  list.replaceChildren(...pairs.flatMap(entry));
}

let toastTimer;
export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 7000);
}

// Each binding is [keys, how the help writes them, what it does, action]. "^z" is Ctrl or Cmd+Z.
export function bindKeys(bindings) {
  define($("keys").querySelector("dl"), bindings.map(([, shown, meaning]) => [shown, meaning]));
  $("help").onclick = () => $("keys").showModal();
  addEventListener("keydown", (event) => {
    const key = (event.ctrlKey || event.metaKey ? "^" : "") + event.key.toLowerCase();
    if (event.altKey || $("keys").open || keptByControl(event.target, key)) return;
    const binding = bindings.find(([keys]) => keys.includes(key));
    if (binding) {
      event.preventDefault();
      binding[3](key, event);
    }
  });
  // After a click, the keys belong to the page again and not to the control.
  addEventListener("click", ({ target, detail }) => {
    if (detail) target.closest("button, input[type=range], label")?.blur();
    if (detail && document.activeElement.type === "checkbox") document.activeElement.blur();
  });
  addEventListener("change", ({ target }) => target.matches("select:hover") && target.blur());
}

function keptByControl(target, key) {
  if (target.matches("input[type=search]")) return key !== "arrowdown" && key !== "arrowup";
  if (target.matches("select, input[type=range]")) return key.startsWith("arrow");
  return target.matches("button, input, a") && (key === " " || key === "enter");
}

// A cache of promises, which forgets the oldest and those that failed.
export class Recent extends Map {
  constructor(most) {
    super();
    this.most = most;
  }

  obtain(key, make) {
    if (!this.has(key)) {
      this.set(key, make());
      this.get(key).catch(() => this.delete(key));
      if (this.size > this.most) this.delete(this.keys().next().value);
    }
    return this.get(key);
  }
}
