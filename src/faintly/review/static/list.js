// The list of inputs. Only the rows in sight exist, so 10,000 cost no more than 30.

import { $, clamp, element, toast } from "./dom.js";

const ROW_PX = 28;
const LONGEST = 22;
const ORDERS = {
  given: () => 0,
  fewest: (row) => row.count ?? -1,
  most: (row) => -(row.count ?? 0),
  junk: (row) => -(row.junk ?? 0),
  corrected: (row) => -row.corrected,
};

export class InputList {
  constructor(rows, open) {
    Object.assign(this, { rows, open, blind: false, current: null });
    this.byKey = new Map(rows.map((row) => [row.key, row]));
    this.folder = sharedFolder(rows.map((row) => row.name ?? ""));
    this.sameEnds = sharedEnds(rows.map((row) => this.label(row)));
    $("filter").oninput = $("order").onchange = () => this.arrange();
    $("list").onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe($("list"));
    this.arrange();
  }

  // Open the input that the address names, so that a reload comes back to it.
  start() {
    return this.choose(this.usable(location.hash.slice(1)) ?? this.shown.find((row) => !row.error));
  }

  usable(key) {
    const row = this.byKey.get(key);
    return row?.error ? undefined : row;
  }

  label(row) {
    return this.blind || !row.name ? `Movie ${row.key.slice(0, 5)}` : row.name.slice(this.folder);
  }

  hint(row) {
    return this.blind ? "" : (row.name ?? "");
  }

  arrange() {
    const words = $("filter").value.toLowerCase();
    const rank = ORDERS[$("order").value];
    this.shown = this.rows.filter((row) => this.label(row).toLowerCase().includes(words));
    if (this.blind) this.shown.sort((a, b) => (a.key < b.key ? -1 : 1));
    this.shown.sort((a, b) => rank(a) - rank(b));
    $("rows").style.height = `${this.shown.length * ROW_PX + 6}px`;
    $("list").scrollTop = 0;
    this.draw();
  }

  update(rows) {
    for (const row of rows) Object.assign(this.byKey.get(row.key) ?? {}, row);
    this.draw();
  }

  neighbour(step) {
    let place = this.shown.indexOf(this.current) + step;
    while (this.shown[place]?.error) place += Math.sign(step);
    return this.shown[place];
  }

  choose(row) {
    if (!row) return;
    if (row.error) return toast(this.blind ? "This movie could not be used." : row.error);
    this.current = row;
    history.replaceState(null, "", `#${row.key}`);
    const [box, top] = [$("list"), this.shown.indexOf(row) * ROW_PX];
    box.scrollTop = clamp(box.scrollTop, top + 2 * ROW_PX - box.clientHeight, top - ROW_PX);
    this.draw();
    return this.open(row);
  }

  draw() {
    const first = Math.floor($("list").scrollTop / ROW_PX);
    const inSight = this.shown.slice(first, first + $("list").clientHeight / ROW_PX + 2);
    $("rows").replaceChildren(...inSight.map((row, k) => this.item(row, first + k)));
    if (!this.current) return;
    Object.assign($("name"), { textContent: this.label(this.current), title: this.hint(this.current) });
  }

  item(row, place) {
    const count = row.error ? "failed" : (row.count?.toLocaleString("en") ?? "");
    const item = element(
      "div",
      { className: "row", role: "option", title: this.hint(row), ariaSelected: row === this.current },
      element("span", { className: "clip" }, shortened(this.label(row), this.sameEnds)),
      element("output", { className: "soft push" }, count),
    );
    for (const state of ["dropped", "corrected"]) item.classList.toggle(state, Boolean(row[state]));
    item.classList.toggle("failed", Boolean(row.error));
    item.style.top = `${place * ROW_PX}px`;
    item.onpointerdown = () => this.choose(row);
    return item;
  }
}

// Keep the part of a long name that tells it from the others.
function shortened(name, [start, end]) {
  if (name.length <= LONGEST) return name;
  const own = name.slice(start, name.length - end);
  const cut = own.length > LONGEST ? `${own.slice(0, 9)}…${own.slice(-11)}` : own;
  return `${start ? "…" : ""}${cut}${end ? "…" : ""}`;
}

// Return the lengths of the whole words that all the names begin with, and end with.
function sharedEnds(names) {
  const words = names.map((name) => name.split(/(?=[_./ -])/));
  const shared = (at) => {
    const same = (k) => words.every((own) => own.length > k + 1 && at(own, k) === at(words[0], k));
    let [count, length] = [0, 0];
    while (same(count)) length += at(words[0], count++).length;
    return length;
  };
  if (names.length < 2) return [0, 0];
  const start = shared((own, k) => own[k]);
  return [start && start + 1, shared((own, k) => own.at(-1 - k))];
}

// Return the length of the folder that all the names begin with.
function sharedFolder(names) {
  let folder = names[0].replace(/[^/\\]*[/\\]?$/, "");
  while (!names.every((name) => name.startsWith(folder))) {
    folder = folder.replace(/[^/\\]*[/\\]$/, "");
  }
  return folder.length;
}
