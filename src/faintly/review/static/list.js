// The list of inputs. Only the rows in sight exist, so 10,000 cost no more than 30.

import { $, clamp, element, grouped } from "./dom.js";
import { abbreviations } from "./names.js";
import { notify } from "./notices.js";
import { state } from "./session.js";

const ROW_PX = 28;
const TAIL_LETTERS = 12;
const GIVEN = { label: "In the run's order", value: () => 0 };
const CORRECTED = { label: "Corrected first", value: (row) => Number(Boolean(row.corrected)), sign: -1 };

export class InputList {
  // `open()` shows the input whose key is `current`, and `mayLeave()` may forbid a change.
  constructor({ open, mayLeave = () => true }) {
    // The tab keeps the place and the order, so that a reload comes back to them.
    Object.assign(this, { open, mayLeave, current: sessionStorage.current, order: sessionStorage.order, ranks: new Map() });
    $("filter").oninput = () => this.orders && this.arrange();
    $("order").onchange = () => {
      this.order = sessionStorage.order = $("order").value;
      this.ranks.clear();
      this.arrange();
      this.move(-Infinity);
    };
    $("list").onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe($("list"));
  }

  get row() {
    return state.rows.get(this.current);
  }

  get keys() {
    const page = () => Math.max(Math.floor($("list").clientHeight / ROW_PX) - 1, 1);
    return [
      [["pageup", "pagedown"], "Page Up, Page Down", "A screenful up or down the list", (key) => this.move(key === "pageup" ? -page() : page())],
      [["home", "end"], "Home, End", "First or last in the list", (key) => this.move(key === "home" ? -Infinity : Infinity)],
    ];
  }

  // Take the server's rows, and show the current input again. Each of `orders` has a `label`, a
  // row's `value`, a `sign` (-1 for the greatest first) and, to show the value, its `text` and `noun`.
  update(orders) {
    this.orders = { given: GIVEN, ...orders, corrected: CORRECTED };
    const first = !this.names;
    if (this.named !== state.rows) this.names = abbreviations([...state.rows.values()].map((row) => row.name ?? ""));
    this.named = state.rows;
    this.offerOrders();
    this.arrange();
    if (!this.row || (first && this.row.error)) return this.show(this.shown.find((row) => !row.error)?.key);
    return first ? this.show(this.current) : this.open();
  }

  offerOrders() {
    const rows = [...state.rows.values()];
    const offered = Object.entries(this.orders).filter(([, { value }]) => rows.some((row) => Number.isFinite(value(row))));
    if (offered.length === $("order").length) return;
    const label = (name, order) => (name === "given" && state.blind ? "Shuffled" : order.label);
    $("order").replaceChildren(...offered.map(([name, order]) => element("option", { value: name }, label(name, order))));
    $("order").value = this.order = offered.some(([name]) => name === this.order) ? this.order : "given";
  }

  label(row) {
    return row.name === null ? `Movie ${row.key.slice(0, 5)}` : this.names.label(row.name);
  }

  // A row keeps the rank that it had when the order was chosen, so that a correction does not move it.
  arrange() {
    const { value, sign = 1 } = this.orders[this.order];
    const [rows, words] = [[...state.rows.values()], $("filter").value.toLowerCase()];
    for (const row of rows) if (!this.ranks.has(row.key) && Number.isFinite(value(row))) this.ranks.set(row.key, sign * value(row));
    const rank = (row) => this.ranks.get(row.key) ?? Number.MAX_VALUE;
    this.shown = rows.filter((row) => this.label(row).toLowerCase().includes(words)).sort((a, b) => rank(a) - rank(b));
    $("rows").style.height = `${this.shown.length * ROW_PX + 6}px`;
    this.draw();
  }

  // Return the usable row that is so many steps away, or the furthest in that direction.
  neighbour(steps) {
    const place = this.shown.indexOf(this.row);
    const ahead = steps > 0 ? this.shown.slice(place + 1) : this.shown.slice(0, place < 0 ? undefined : place).reverse();
    const usable = ahead.filter((row) => !row.error);
    return usable[Math.min(Math.abs(steps), usable.length) - 1];
  }

  move(steps) {
    this.choose(this.neighbour(steps)?.key ?? this.current);
  }

  choose(key) {
    const row = state.rows.get(key);
    if (row?.error) notify("failed input", `${this.label(row)} failed: ${row.error}`);
    else if (row && (key === this.current || this.mayLeave())) this.show(key);
  }

  show(key) {
    this.current = sessionStorage.current = key;
    const [box, top] = [$("list"), this.shown.indexOf(this.row) * ROW_PX];
    box.scrollTop = clamp(box.scrollTop, top + 2 * ROW_PX - box.clientHeight, top - ROW_PX);
    this.draw();
    return this.row && this.open();
  }

  draw() {
    if (!this.shown) return;
    const first = Math.floor($("list").scrollTop / ROW_PX);
    const inSight = this.shown.slice(first, first + $("list").clientHeight / ROW_PX + 2);
    $("rows").replaceChildren(...inSight.map((row, k) => this.item(row, first + k)));
    const place = this.shown.indexOf(this.row) + 1;
    const { noun } = this.orders[this.order];
    $("place").textContent = place ? `${grouped(place)} of ${grouped(this.shown.length)}` : `${grouped(this.shown.length)} found`;
    $("column").textContent = state.blind ? "" : (noun ?? this.orders.most.noun);
    Object.assign($("name"), { textContent: this.row ? this.label(this.row) : "", title: this.row?.name ?? "" });
  }

  item(row, place) {
    const { value, text } = this.orders[this.order].text ? this.orders[this.order] : this.orders.most;
    const short = row.name === null ? this.label(row) : this.names.short(row.name);
    const item = element(
      "div",
      { className: "row", role: "option", title: row.name ?? "", ariaSelected: row === this.row },
      // Where the name is still too long, its middle gives way.
      element("span", { className: "name" }, element("span", { className: "clip" }, short.slice(0, -TAIL_LETTERS)), short.slice(-TAIL_LETTERS)),
      element("output", { className: "soft push" }, row.error ? "failed" : Number.isFinite(value(row)) ? text(value(row)) : ""),
    );
    const flags = { dropped: row.dropped, corrected: row.corrected, failed: row.error, doubted: row.doubts, unaccepted: row.accepted === false };
    for (const [flag, set] of Object.entries(flags)) item.classList.toggle(flag, Boolean(set));
    item.style.top = `${place * ROW_PX}px`;
    item.onpointerdown = () => this.choose(row.key);
    return item;
  }
}

// The orders by a row's count of picks, tracks or spots, and by its doubts.
export function usualOrders(noun) {
  const count = { value: (row) => row.count, text: grouped, noun };
  return {
    fewest: { label: `Fewest ${noun} first`, ...count },
    most: { label: `Most ${noun} first`, sign: -1, ...count },
    doubts: { label: "Doubted first", value: (row) => (row.doubts ? 0 : null) },
  };
}
