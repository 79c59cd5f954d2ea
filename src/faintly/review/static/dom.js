// Small helpers for the page. Text only ever goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const grouped = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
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

// Write a text into an element, which is hidden while there is none.
export const say = (id, text) => Object.assign($(id), { textContent: text || "", hidden: !text });

// A cache of promises, which forgets the oldest and those that failed.
export class Recent extends Map {
  constructor(most) {
    super();
    this.most = most;
  }

  obtain(key, make) {
    if (!this.has(key)) {
      const made = make();
      this.set(key, made);
      made.catch(() => this.get(key) === made && this.delete(key));
      if (this.size > this.most) this.delete(this.keys().next().value);
    }
    return this.get(key);
  }
}

// Return a function that loads one thing at a time, and gives null for all but the newest asked
// for. A held key passes inputs faster than they can come, and only the last is wanted.
export function newestOnly() {
  let [newest, busy] = [null, null];
  return async (load) => {
    newest = load;
    await busy;
    if (load !== newest) return null;
    const coming = load();
    busy = coming.catch(() => {});
    await busy;
    return load === newest ? coming : null;
  };
}
