// The review of picks.

import { Cutoff } from "./cutoff.js";
import { $, all, counted, define, newestOnly, percent, say } from "./dom.js";
import { Gallery, verdictAt } from "./gallery.js";
import { bindKeys } from "./keys.js";
import { InputList, usualOrders } from "./list.js";
import { Micrograph } from "./micrograph.js";
import { hint } from "./notices.js";
import { act, sessionKeys, startSession, state } from "./session.js";

const VERDICTS = { good: 1, bad: -1 };
const latest = newestOnly();
let [tool, tab, reranking] = ["good", "micrographs", false];

const list = new InputList({ open });
const cutoff = new Cutoff(describe);
const micrograph = new Micrograph({ click, preview: () => cutoff.preview });
const gallery = new Gallery(label, mark);

function orders() {
  const measured = state.summary.measure_titles.map((title, k) =>
    [title, { label: `${title}, highest first`, value: (row) => row.measures?.[k], sign: -1, text: (value) => value.toFixed(2), noun: title }]);
  return {
    ...usualOrders("picks"),
    junk: { label: "Most junk first", value: (row) => row.junk, sign: -1, text: percent, noun: "junk" },
    rejected: { label: "Rejected first", value: (row) => Number(row.accepted) },
    ...Object.fromEntries(measured),
  };
}

function label(key) {
  return list.label(state.rows.get(key));
}

// The heading names the new micrograph at once, so nothing of the old one may stay on show.
async function open() {
  const { row } = list;
  if (micrograph.shown?.source !== row.source) micrograph.show(null);
  describe();
  const found = await latest(() => micrograph.load(row));
  if (!found) return;
  micrograph.show(found);
  describe();
  for (const near of [1, 2, -1].map((steps) => list.neighbour(steps))) if (near) micrograph.load(near).catch(() => {});
}

function describe() {
  const [{ row }, { shown }] = [list, micrograph];
  document.body.dataset.shown = shown?.key ?? "";
  cutoff.draw();
  describeMarks();
  if (!row) return;
  const count = shown ? micrograph.where((k) => micrograph.isKept(k)).length : row.count;
  $("picks").textContent = row.dropped ? "Dropped" : count === null ? "" : counted(count, "pick");
  $("drop").firstChild.textContent = row.dropped ? "Restore " : "Drop ";
  $("facts").textContent = !shown ? "Loading…" : [
    `${shown.shape[1]} × ${shown.shape[0]} px`,
    shown.pixel_size_a && `${shown.pixel_size_a.toPrecision(3)} Å/px`,
    shown.defocus_a && `defocus ${(shown.defocus_a / 1e4).toFixed(2)} µm`,
  ].filter(Boolean).map((fact) => fact.replaceAll(" ", "\u00a0")).join(" · ");
  say("doubts", [state.summary.doubts, row.doubts].filter(Boolean).join("; "));
  describeGrade(row);
  micrograph.viewer.redraw();
}

function describeGrade({ accepted, rejected_for, overruled, measures = [] }) {
  $("grade").textContent = `${accepted ? "Accepted" : "Rejected"}${overruled ? " by you" : rejected_for && `: ${rejected_for}`}`;
  $("grade").className = accepted ? "" : "warning";
  $("overrule").firstChild.textContent = accepted ? "Reject " : "Accept ";
  const titled = measures.map((value, k) => [state.summary.measure_titles[k], value?.toFixed(2)]);
  define($("grading"), titled.filter(([, value]) => value));
}

function describeMarks() {
  const { marks, ranking } = state.summary;
  const bad = marks.filter(({ verdict }) => verdict < 0).length;
  $("marks").textContent = marks.length ? `${marks.length - bad} good, ${bad} bad` : "none yet";
  $("rank").disabled = ranking === "current" || (ranking === "none" && !marks.length);
  $("ranking").className = ranking === "behind" ? "warning" : "soft";
  $("ranking").textContent = {
    none: "Learns from your marks, and scores the whole run again.",
    current: "The scores are learnt from these marks.",
    behind: marks.length ? "The marks have changed since the scores were learnt."
      : "The scores were learnt from marks that are gone. Re-rank gives the earlier scores back.",
  }[ranking];
}

// The same click again takes the mark away, as judged once the clicks before it are answered.
function mark({ key, x, y }, meant) {
  return act(`A mark on ${label(key)}`, () => {
    const again = verdictAt({ key, x, y }) === VERDICTS[meant];
    return { action: "mark", key, x, y, verdict: again ? "none" : meant };
  });
}

function click(point, event) {
  const meant = event.button === 2 || event.shiftKey ? "bad" : tool;
  const k = micrograph.candidateAt(point);
  if (meant !== "added" && k < 0) return hint("There is no ring here. To add a missed particle, press A and click it.");
  const [x, y] = meant === "added" ? point : micrograph.place(k);
  mark({ key: micrograph.shown.key, x, y }, meant);
}

function drop() {
  const key = list.current;
  act(`Dropping or restoring ${label(key)}`, () => ({ action: "drop", key, dropped: !state.rows.get(key).dropped }));
}

function overrule() {
  const key = list.current;
  act(`The grade of ${label(key)}`, () => ({ action: "accept", key, accepted: !state.rows.get(key).accepted }));
}

async function rerank() {
  if (reranking) return;
  reranking = true;
  await act("Re-rank", { action: "rank" });
  reranking = false;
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
  else list.move(by);
}

for (const button of all("[data-tool]")) button.onclick = () => chooseTool(button.dataset.tool);
for (const name of ["micrographs", "gallery"]) $(`tab-${name}`).onclick = () => chooseTab(name);
$("rows").addEventListener("pointerdown", () => chooseTab("micrographs"));
$("fit").onclick = () => micrograph.viewer.fit();
$("drop").onclick = drop;
$("overrule").onclick = overrule;
$("rank").onclick = rerank;
bindKeys([
  [["arrowleft", "arrowup"], "← or ↑", "Previous micrograph, or page of windows", () => step(-1)],
  [["arrowright", "arrowdown"], "→ or ↓", "Next micrograph, or page of windows", () => step(1)],
  ...list.keys,
  [["g", "b", "a"], "G, B, A", "Clicks mark good, bad, or add a missed particle",
    (key) => chooseTool({ g: "good", b: "bad", a: "added" }[key])],
  [[], "Right-click", "Mark bad, or take an added pick away. The same click again removes a mark"],
  [["x"], "X", "Drop or restore the micrograph", () => tab === "micrographs" && drop()],
  [["o"], "O", "Overrule the grade: accept or reject the micrograph", () => tab === "micrographs" && overrule()],
  [["[", "]"], "[, ]", "Lower or raise the cutoff", (key) => cutoff.step(key === "[" ? -1 : 1)],
  [["r"], "R", "Re-rank", rerank],
  [["v"], "V", "Switch between micrographs and gallery", () => chooseTab(tab === "gallery" ? "micrographs" : "gallery")],
  [["h"], "H", "Hide or show the picks", () => $("show-picks").click()],
  [["+", "=", "-"], "+, −, wheel", "Zoom. Drag to pan", (key) => micrograph.viewer.zoom(key === "-" ? 1 / 1.4 : 1.4)],
  [["f"], "F", "Fit the micrograph", () => $("fit").click()],
  ...sessionKeys,
]);
startSession({
  draw: () => Promise.all([list.update(orders()), tab === "gallery" && gallery.update()]),
  current: () => list.current,
  visit: (key) => tab === "micrographs" && list.choose(key),
});
