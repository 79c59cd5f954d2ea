// The review of movies. The movie and the kymograph share the frame and the selection.

import { $, all, bindKeys, clamp, counted, define, element } from "./dom.js";
import { decoded } from "./greys.js";
import { InputList } from "./list.js";
import { Player } from "./player.js";
import { act, get, request, sessionKeys, startSession } from "./session.js";
import { Sketch } from "./sketch.js";
import * as tracks from "./tracks.js";
import { Viewer } from "./viewer.js";

const scene = { row: null, movie: null, axon: null, frame: 0, selection: new Set() };
let [kymograph, kymographOf] = [null, ""];
let asking;

const movieView = new Viewer($("image"), { draw: drawMovie, click: clickMovie });
const kymographView = new Viewer($("kymograph"), { draw: drawKymograph, click: clickKymograph, stretch: true });
const redraw = () => [movieView, kymographView].forEach((view) => view.redraw());
const sketch = new Sketch(correct, redraw);
const player = new Player(() => {
  scene.frame = player.frame;
  describeSelection();
});
const overview = await startSession({
  changed: ({ key }) => list.choose(list.usable(key) ?? list.current),
  written: async () => list.update((await get("overview")).inputs),
});
const list = new InputList(overview.inputs, open);

function correct(action) {
  const { row, movie } = scene;
  return act({ ...action, key: row.key, revision: movie.revision });
}

async function open(row) {
  const asked = (asking = get(`inputs/${row.key}`));
  const movie = tracks.prepared(await asked);
  if (asked !== asking) return;
  const another = row !== scene.row;
  const added = !another && movie.axons.find((a) => !scene.movie.axons.some((b) => a.name === b.name));
  const same = !another && movie.axons.find((axon) => axon.name === scene.axon?.name);
  const kept = movie.tracks.map((track) => track.id).filter((id) => !another && scene.selection.has(id));
  Object.assign(scene, { row, movie, selection: new Set(kept) }, another && { frame: 0 });
  sketch.begin(null);
  arrangePanes(movie.size);
  movieView.setSize(movie.size);
  describeMovie();
  await Promise.all([another && player.open(row.key, movie), chooseAxon(added || same || movie.axons[0])]);
  document.body.dataset.shown = row.key;
}

// A wide movie lies above its kymograph, and a tall one beside it.
function arrangePanes([width, height]) {
  $("panes").classList.toggle("across", width < 0.9 * height);
  const needed = ($("panes").clientWidth * height) / width + 20;
  const share = clamp(needed / $("panes").clientHeight, 0.3, 0.62);
  $("panes").style.setProperty("--share", (100 * share) / (1 - share));
}

async function chooseAxon(axon) {
  const { row, movie } = scene;
  if (axon !== scene.axon && sketch.onKymograph) sketch.begin(null);
  scene.axon = axon;
  $("axon").value = axon?.name ?? "";
  $("axon").hidden = !axon;
  for (const id of ["axon-redraw", "axon-remove", "soma"]) $(id).disabled = !axon;
  $("kymograph-name").textContent = axon ? `Kymograph of axon ${axon.name}, time ↓` : "No axon: draw one to see its kymograph";
  $("way").textContent = !axon ? "" : axon.directed ? "← soma · anterograde →" : "soma end not set";
  describeSelection();
  const wanted = JSON.stringify([row.key, axon?.points]);
  if (wanted === kymographOf) return;
  [kymograph, kymographOf] = [null, wanted];
  if (!axon) return;
  kymographView.setSize([axon.points.length, movie.frames]);
  if (!movie.shape) return;
  const picture = await decoded(await request(`inputs/${row.key}/kymograph?axon=${encodeURIComponent(axon.name)}`));
  if (wanted === kymographOf) kymograph = picture;
  redraw();
}

function speed(measures, way = "") {
  const [real, bare] = [measures[`${way}speed_um_s`], measures[`${way}speed_px_frame`]];
  return real !== null ? `${real.toPrecision(3)} µm/s` : bare !== null ? `${bare.toPrecision(3)} px/frame` : "–";
}

function describeMovie() {
  const { row, movie } = scene;
  const { measures, spots, unmatched } = movie;
  if (spots) return define($("measures"), [["Spots per frame", (spots.x.length / movie.frames).toFixed(1)]]);
  const speeds = movie.axons.some((axon) => axon.directed)
    ? [["Anterograde", speed(measures, "anterograde_")], ["Retrograde", speed(measures, "retrograde_")]]
    : [["Speed", speed(measures)]];
  const motile = measures.motile_fraction === null ? "–" : `${(100 * measures.motile_fraction).toFixed(1)}%`;
  define($("measures"), [["Tracks", measures.tracks], ["Motile", motile], ...speeds]);
  const lost = `${counted(unmatched, "earlier correction")} found no track or axon here.`;
  Object.assign($("unmatched"), { textContent: lost, hidden: !unmatched });
  $("axon").replaceChildren(...movie.axons.map(({ name }) => element("option", { value: name }, `Axon ${name}`)));
  list.update([{ key: row.key, count: measures.tracks, corrected: movie.corrected }]);
}

function describeSelection() {
  const chosen = scene.movie.tracks.filter((track) => scene.selection.has(track.id));
  const one = chosen.length === 1 && chosen[0];
  $("selection").textContent = one ? `Track ${one.id}` : chosen.length ? counted(chosen.length, "track") : "No track selected";
  const span = (track) => `${track.frame[0]}–${track.frame.at(-1)}`;
  const kind = (measures) => (!measures ? "not measured" : measures.motile ? measures.direction || "motile" : "still");
  define($("selected"), one
    ? [["Frames", span(one)], ["Motion", kind(one.measures)], ["Speed", one.measures ? speed(one.measures) : "–"]]
    : chosen.slice(0, 4).map((track) => [`Track ${track.id}`, `frames ${span(track)}`]));
  $("advice").hidden = chosen.length > 0;
  $("delete").disabled = !chosen.length;
  $("join").disabled = chosen.length < 2;
  $("split").disabled = !(one && one.frame[0] < scene.frame && scene.frame <= one.frame.at(-1));
  redraw();
}

function drawMovie() {
  if (!scene.movie) return;
  // The average is in the first frame's pixels.
  movieView.picture(player.picture, 1, player.averaged ? tracks.driftAt(scene.movie, scene.frame) : [0, 0]);
  if ($("show-axons").checked) tracks.drawAxons(movieView, scene);
  if ($("show-tracks").checked) tracks.drawTracks(movieView, scene);
  sketch.draw(movieView, false, scene);
  movieView.scaleBar(scene.movie.pixel_size_um, "µm");
}

function drawKymograph(pen) {
  if (!scene.axon) return;
  pen.globalAlpha = $("show-tracks").checked ? 0.66 : 1;
  kymographView.picture(kymograph);
  pen.globalAlpha = 1;
  if ($("show-tracks").checked) tracks.drawOnKymograph(kymographView, scene);
  kymographView.line([[-0.5, scene.frame], [kymographView.size[0] - 0.5, scene.frame]], "#ffffff90", 1);
  sketch.draw(kymographView, true, scene);
  kymographView.scaleBar(scene.movie.pixel_size_um, "µm");
}

function select(track, event) {
  if (!(event.shiftKey || event.ctrlKey || event.metaKey)) scene.selection.clear();
  if (track && !scene.selection.delete(track.id)) scene.selection.add(track.id);
  describeSelection();
}

function clickMovie(point, event) {
  if (!scene.movie) return;
  if (sketch.kind) return sketch.add(point, false, scene);
  const track = tracks.trackInMovie(movieView, point, scene);
  select(track, event);
  const axon = track ? scene.movie.axons.find(({ name }) => name === track.axon) : tracks.axonInMovie(movieView, point, scene);
  if (axon) chooseAxon(axon);
}

function clickKymograph(point, event) {
  if (!scene.axon) return;
  player.pause();
  player.seek(point[1]);
  if (sketch.kind) sketch.add(point, true, scene);
  else select(tracks.trackInKymograph(kymographView, point, scene), event);
}

function stepAxon(by) {
  const { axons } = scene.movie;
  if (axons.length) chooseAxon(axons.at((axons.indexOf(scene.axon) + by) % axons.length));
}

function hideNames() {
  list.blind = $("blind").checked;
  sessionStorage.blind = list.blind ? "yes" : "";
  $("run").hidden = $("report").hidden = list.blind;
  list.arrange();
}

for (const action of ["delete", "split", "join"]) {
  $(action).onclick = () => correct({ action, tracks: [...scene.selection], frame: scene.frame });
}
for (const part of all("[data-tracks]")) part.hidden = overview.command === "detect";
if (overview.command === "detect") $("found").textContent = "Spots";
$("draw").onclick = () => overview.command === "track" && sketch.begin("draw");
$("axon-new").onclick = () => sketch.begin("axon");
$("axon-redraw").onclick = () => sketch.begin("axon", scene.axon);
$("soma").onclick = () => sketch.begin("soma");
$("axon-remove").onclick = () => correct({ action: "axon", axon: scene.axon.name, points: null });
$("axon").onchange = () => chooseAxon(scene.movie.axons.find(({ name }) => name === $("axon").value));
$("show-tracks").onchange = $("show-axons").onchange = redraw;
$("fit").onclick = () => [movieView, kymographView].forEach((view) => view.fit());
Object.assign($("blind"), { checked: overview.blind || Boolean(sessionStorage.blind), disabled: overview.blind });
$("blind").onchange = hideNames;
bindKeys([
  [[" "], "Space", "Play or pause", () => $("play").click()],
  [["arrowleft", "arrowright"], "←, →", "One frame back or on; ten with Shift", (key, event) => {
    player.pause();
    player.seek(player.wanted + (key === "arrowleft" ? -1 : 1) * (event.shiftKey ? 10 : 1));
  }],
  [["arrowup", "arrowdown"], "↑, ↓", "Previous or next movie", (key) => list.choose(list.neighbour(key === "arrowup" ? -1 : 1))],
  [["[", "]"], "[, ]", "Previous or next axon", (key) => stepAxon(key === "[" ? -1 : 1)],
  [["delete", "backspace"], "Delete", "Delete the selected tracks, or the last point drawn",
    () => (sketch.kind ? sketch.takeBack() : $("delete").click())],
  [["s"], "S", "Split the selected track at this frame", () => $("split").click()],
  [["j"], "J", "Join the selected tracks", () => $("join").click()],
  [["t"], "T", "Draw a track", () => $("draw").click()],
  [["enter", "escape"], "Enter, Esc", "Finish or cancel a drawing", (key) => (key === "enter" ? sketch.finish() : sketch.begin(null))],
  [["h"], "H", "Hide or show the tracks", () => $("show-tracks").click()],
  [["+", "=", "-"], "+, −, wheel", "Zoom. Drag to pan", (key) => movieView.zoom(key === "-" ? 1 / 1.4 : 1.4)],
  [["f"], "F", "Fit both views", () => $("fit").click()],
  ...sessionKeys,
]);
hideNames();
await list.start();
