// The review of picks.

import { Cutoff } from "./cutoff.js";
import { $, all, bindKeys, colour, counted, Recent } from "./dom.js";
import { Gallery } from "./gallery.js";
import { decoded, Greys, levelAndSpread } from "./greys.js";
import { InputList } from "./list.js";
import { act, get, request, sessionKeys, startSession } from "./session.js";
import { Viewer } from "./viewer.js";

const [KEPT, REJECTED, BAD] = [colour("kept"), colour("rejected"), "#ff6b5e"];
const micrographs = new Recent(12);
const backdrop = document.createElement("canvas");
let [shown, pointed, tool, tab] = [null, -1, "good", "micrographs"];
let asking;

const viewer = new Viewer($("image"), { draw, click, hover });
const cutoff = new Cutoff(describe);
const gallery = new Gallery((key) => list.label(list.byKey.get(key)));
const overview = await startSession({
  changed,
  written: async () => list.update((await get("overview")).inputs),
});
const list = new InputList(overview.inputs, open);

function load(row) {
  return micrographs.obtain(row.key, async () => {
    const found = await get(`inputs/${row.key}`);
    const [greys, mask] = await Promise.all([Greys.from(found.picture), found.junk && decoded(found.junk)]);
    return { ...found, row, greys, mask };
  });
}

async function open(row) {
  const asked = (asking = load(row));
  const found = await asked;
  if (asked !== asking) return;
  if (shown?.row === row) found.original ??= shown.original;
  else if (shown) shown.original = null;
  [shown, pointed] = [found, -1];
  $("pointed").textContent = "";
  viewer.setSize([found.shape[1], found.shape[0]]);
  develop();
  describe();
  document.body.dataset.shown = row.key;
  for (const near of [1, 2, -1].map((step) => list.neighbour(step))) if (near) load(near);
  fetchOriginal();
}

async function fetchOriginal() {
  const found = shown;
  if (!$("original").checked || found.original) return;
  found.original = await Greys.from(await request(`inputs/${found.row.key}/original`));
  if (found === shown) develop();
}

async function changed({ action, key }) {
  const row = list.usable(key);
  if (row) micrographs.delete(key);
  else micrographs.clear();
  const reopened = row && row !== list.current && tab === "micrographs" ? list.choose(row) : open(list.current);
  await Promise.all([reopened, countMarks(), action === "mark" || cutoff.load()]);
  if (action === "mark") cutoff.load();
  if (row) list.update([{ key, corrected: true }]);
  describe();
  if (tab === "gallery" && !row) await gallery.load(0);
}

async function countMarks() {
  const { good, bad } = await get("parts/marks");
  $("marks").textContent = good + bad ? `${good} good, ${bad} bad` : "none yet";
  $("rank").disabled = !(good + bad);
}

const isKept = (k) => !shown.dropped &&
  (cutoff.preview !== null && shown.follows[k] ? shown.score[k] >= cutoff.preview : !shown.reason[k]);
const rowsWhere = (test) => [...shown.x.keys()].filter(test);
const place = (k) => [shown.x[k], shown.y[k]];

function describe() {
  const { row, shape, pixel_size_a, defocus_a, dropped, corrected } = shown;
  const count = rowsWhere(isKept).length;
  $("picks").textContent = dropped ? "Dropped" : counted(count, "pick");
  $("drop").firstChild.textContent = dropped ? "Restore " : "Drop ";
  $("facts").textContent = [
    `${shape[1]} × ${shape[0]} px`,
    pixel_size_a && `${pixel_size_a.toPrecision(3)} Å/px`,
    defocus_a && `defocus ${(defocus_a / 1e4).toFixed(2)} µm`,
  ].filter(Boolean).map((fact) => fact.replaceAll(" ", "\u00a0")).join(" · ");
  list.update([{ key: row.key, count, dropped, corrected }]);
  viewer.redraw();
}

// Apply the low-pass, whose slider is in diameters, and the contrast.
function develop() {
  const original = $("original").checked && shown.original;
  const [greys, step] = original ? [original, shown.original_step_px] : [shown.greys, shown.step_px];
  const values = greys.blurred(($("low-pass").value * shown.diameter_px) / step);
  const [level, spread] = levelAndSpread(values);
  const reach = 4 * spread * 2 ** -$("contrast").value;
  greys.paint(backdrop, values, level - reach, level + reach);
  shown.backdropStep = step;
  viewer.redraw();
}

function draw(pen) {
  if (!shown) return;
  pen.globalAlpha = shown.dropped ? 0.4 : 1;
  viewer.picture(backdrop, shown.backdropStep);
  if (shown.mask && $("show-junk").checked) viewer.picture(shown.mask, viewer.size[0] / shown.mask.width);
  pen.globalAlpha = 1;
  const radius = (shown.diameter_px * viewer.scale[0]) / 2;
  const rings = (test, ...style) => viewer.rings(rowsWhere(test).map(place), radius, ...style);
  if ($("show-rejected").checked) rings((k) => !isKept(k) && !shown.verdict[k], REJECTED, 1, [5, 3]);
  if ($("show-picks").checked) {
    rings(isKept, KEPT, radius > 12 ? 1.5 : 1.2);
    for (const [verdict, style, sign] of [[1, KEPT, "✓"], [-1, BAD, "✕"]]) {
      rings((k) => shown.verdict[k] === verdict, style, 3);
      for (const k of radius > 9 ? rowsWhere((k) => shown.verdict[k] === verdict) : []) {
        const [x, y] = viewer.toScreen(...place(k));
        viewer.tag(sign, [x + 0.75 * radius, y - 0.75 * radius], style, "#171b1e");
      }
    }
  }
  if (pointed >= 0) viewer.rings([place(pointed)], radius + 3, "#fff", 1.5);
  viewer.scaleBar(shown.pixel_size_a && shown.pixel_size_a / 10, "nm");
}

// Find the candidate under the pointer. One that is not drawn must be hit near its centre.
function candidateAt([x, y]) {
  const away = (k) => Math.hypot(shown.x[k] - x, shown.y[k] - y) / shown.diameter_px;
  const drawn = (k) => isKept(k) || shown.verdict[k] || $("show-rejected").checked;
  const near = rowsWhere((k) => away(k) <= (drawn(k) ? 0.5 : 0.3));
  return near.sort((a, b) => away(a) - away(b))[0] ?? -1;
}

function hover(point) {
  const under = shown && point && tool !== "added" ? candidateAt(point) : -1;
  if (under === pointed) return;
  pointed = under;
  const why = () => (isKept(under) ? "picked" : shown.reasons[shown.reason[under]] || "not picked");
  $("pointed").textContent = under < 0 ? "" : `Score ${shown.score[under].toFixed(2)}, ${why()}`;
  viewer.redraw();
}

function click(point, event) {
  if (!shown || !viewer.contains(point)) return;
  const meant = event.button === 2 || event.shiftKey ? "bad" : tool;
  const k = meant === "added" ? -1 : candidateAt(point);
  if (k < 0 && meant === "bad") return;
  const again = k >= 0 && shown.verdict[k] === (meant === "bad" ? -1 : 1);
  const [x, y] = k < 0 ? point : place(k);
  act({ action: "mark", key: shown.row.key, x, y, verdict: again ? "none" : meant });
}

function chooseTool(name) {
  tool = name;
  for (const button of all("[data-tool]")) button.ariaPressed = button.dataset.tool === name;
}

function chooseTab(name) {
  tab = name;
  for (const part of all("[data-tab]")) part.hidden = part.dataset.tab !== name;
  for (const other of ["micrographs", "gallery"]) $(`tab-${other}`).ariaPressed = other === name;
  if (name === "gallery") gallery.load(0);
}

function step(by) {
  if (tab === "gallery") $(by < 0 ? "earlier" : "later").click();
  else list.choose(list.neighbour(by));
}

async function rerank() {
  $("rank").disabled = true;
  await act({ action: "rank" }).finally(countMarks);
}

for (const button of all("[data-tool]")) button.onclick = () => chooseTool(button.dataset.tool);
for (const name of ["micrographs", "gallery"]) $(`tab-${name}`).onclick = () => chooseTab(name);
for (const id of ["show-picks", "show-rejected", "show-junk"]) $(id).onchange = () => viewer.redraw();
for (const verb of ["undo", "redo"]) {
  $(verb).onclick = () => act({ action: verb }).then(() => tab === "gallery" && gallery.load());
}
$("low-pass").oninput = $("contrast").oninput = develop;
$("original").onchange = () => (develop(), fetchOriginal());
$("rows").addEventListener("pointerdown", () => chooseTab("micrographs"));
$("fit").onclick = () => viewer.fit();
$("drop").onclick = () => act({ action: "drop", key: shown.row.key, dropped: !shown.dropped });
$("rank").onclick = rerank;
bindKeys([
  [["arrowleft", "arrowup"], "← or ↑", "Previous micrograph, or page of windows", () => step(-1)],
  [["arrowright", "arrowdown"], "→ or ↓", "Next micrograph, or page of windows", () => step(1)],
  [["g", "b", "a"], "G, B, A", "Clicks mark good, bad, or add a missed particle",
    (key) => chooseTool({ g: "good", b: "bad", a: "added" }[key])],
  [[], "Right-click", "Mark bad. The same click again removes a mark"],
  [["x"], "X", "Drop or restore the micrograph", () => tab === "micrographs" && $("drop").click()],
  [["r"], "R", "Re-rank", () => $("rank").click()],
  [["v"], "V", "Switch between micrographs and gallery", () => chooseTab(tab === "gallery" ? "micrographs" : "gallery")],
  [["h"], "H", "Hide or show the picks", () => $("show-picks").click()],
  [["+", "=", "-"], "+, −, wheel", "Zoom. Drag to pan", (key) => viewer.zoom(key === "-" ? 1 / 1.4 : 1.4)],
  [["f"], "F", "Fit the micrograph", () => viewer.fit()],
  ...sessionKeys,
]);
await list.start();
await Promise.all([cutoff.load(), countMarks()]);
