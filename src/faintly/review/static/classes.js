// The review of 2D classes.

import { $, counted, define, element, grouped, percent } from "./dom.js";
import { bindKeys } from "./keys.js";
import { act, sessionKeys, startSession, state } from "./session.js";

// A tile lasts as long as its class, so that the focus and a click under way survive an answer.
const tiles = new Map();

function tile({ key, number, picture, count, resolution_a, resolution_px }) {
  const resolution = resolution_a ? `${resolution_a.toFixed(1)} Å` : resolution_px ? `${resolution_px.toFixed(1)} px` : "";
  const toggle = () => act(`The choice of class ${number}`, () => ({ action: "keep", keys: [key], kept: !state.rows.get(key)?.kept }));
  return element(
    "button",
    { onclick: toggle, title: `Class ${number}` },
    element("img", { src: picture, alt: "", draggable: false }),
    element("b", {}, number),
    element("span", { className: "row" }, counted(count, "particle"), element("span", { className: "push" }, resolution)),
    element("span", { className: "verdict clip" }),
  );
}

function draw() {
  const rows = [...state.rows.values()];
  if (rows.length !== tiles.size || rows.some(({ key }) => !tiles.has(key))) {
    tiles.clear();
    for (const row of rows) tiles.set(row.key, tile(row));
    $("classes").replaceChildren(...tiles.values());
  }
  for (const { key, kept, reason } of rows) {
    tiles.get(key).ariaPressed = kept;
    tiles.get(key).lastChild.textContent = kept ? (reason ? `Kept by you (${reason})` : "Kept") : reason ? `Rejected: ${reason}` : "Rejected by you";
  }
  const kept = rows.filter((row) => row.kept);
  const [selected, total] = [kept, rows].map((some) => some.reduce((sum, { count }) => sum + count, 0));
  define($("selection"), [
    ["Classes", `${kept.length} of ${rows.length}`],
    ["Particles", `${grouped(selected)} of ${grouped(total)}`],
    ["Share", percent(selected / total)],
  ]);
  document.body.dataset.shown = "classes";
}

$("keep-all").onclick = () => act("Keep all", { action: "keep", keys: [...state.rows.keys()], kept: true });
$("reject-all").onclick = () => act("Reject all", { action: "keep", keys: [...state.rows.keys()], kept: false });
$("size").oninput = () => $("classes").style.setProperty("--size", `${$("size").value}px`);
bindKeys([[[], "Click, or Tab and Space", "Keep or reject a class"], ...sessionKeys]);
startSession({ draw });
