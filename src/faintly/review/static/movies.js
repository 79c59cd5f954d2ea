// The review of movies. The movie and the kymograph share the frame and the selection.

import { $, all, clamp, counted, define, element, newestOnly, Recent, say } from "./dom.js";
import { bindKeys } from "./keys.js";
import { InputList, usualOrders } from "./list.js";
import { explainCounts, speed, tabulate } from "./measures.js";
import { hint } from "./notices.js";
import { Player } from "./player.js";
import { act, details, request, sessionKeys, startSession, state } from "./session.js";
import { Sketch } from "./sketch.js";
import * as tracks from "./tracks.js";
import { Viewer } from "./viewer.js";

const NAMES = {
  delete: "Delete", split: "Split", join: "Join", draw: "The drawn track", axon: "The change of an axon",
  soma: "Set soma end", cell_body: "Set cell body",
};
const TRACKED = document.body.dataset.command === "track";

// `movie` is the server's account of it, and null while another is on its way. The rest is the
// user's view: a track's or an axon's id changes with it, so nothing stale can stay selected.
const scene = { movie: null, axon: null, channel: null, frame: 0, selection: new Set() };
const [latest, kymographs] = [newestOnly(), new Recent(8)];
let kymograph = null;

const movieView = new Viewer($("image"), { draw: drawMovie, click: clickMovie });
const kymographView = new Viewer($("kymograph"), { draw: drawKymograph, click: clickKymograph, stretch: true });
const sketch = new Sketch(scene, correct, describeSelection);
const player = new Player(describeSelection, () => (scene.channel === null ? [...scene.movie.channels.keys()] : [scene.channel]));
const list = new InputList({ open, mayLeave: () => sketch.mayLeave() });

// Send a correction of the movie on show, and then select what it made.
async function correct(action) {
  const before = scene.movie;
  if (!before) return null;
  const done = await act(`${NAMES[action.action]} in ${list.label(list.row)}`, { ...action, key: before.key });
  if (!done || scene.movie?.key !== before.key || sketch.draft) return done;
  const [track] = scene.movie.tracks.filter(({ id }) => done.tracks.includes(id)).sort((a, b) => a.frame[0] - b.frame[0]);
  if (track && !scene.selection.size) scene.selection.add(track.id);
  const drawn = action.action === "axon" && scene.movie.axons.find(({ name }) => !before.axons.some((old) => old.name === name));
  chooseAxon(drawn || scene.axon);
  if (action.points === null) hint("The axon's tracks are not deleted. They are now on no axon: see the notes under the measures.");
  return done;
}

// The heading names the new movie at once, so nothing of the old one may stay on show.
async function open() {
  const { key, source } = list.row;
  if (scene.movie?.source !== source) {
    Object.assign(scene, { movie: null, axon: null });
    scene.selection.clear();
    player.close();
    sketch.set(null);
    describeMovie();
    chooseAxon(null);
  }
  const found = await latest(() => details(key));
  if (!found) return;
  const movie = (scene.movie = tracks.prepared({ ...found, source, blind: state.blind }));
  scene.selection = new Set(movie.tracks.map(({ id }) => id).filter((id) => scene.selection.has(id)));
  if (!(scene.channel < movie.channels.length)) scene.channel = null;
  arrangePanes(movie);
  movieView.setSize(movie.size);
  describeMovie();
  chooseAxon(movie.axons.find(({ name }) => name === scene.axon?.name) ?? movie.axons[0]);
  player.open(movie);
}

// A wide movie lies above its kymograph, and a tall one beside it.
function arrangePanes({ size: [width, height], kymograph_only }) {
  for (const part of all("[data-movie]")) part.hidden = kymograph_only;
  $("panes").classList.toggle("across", width < 0.9 * height);
  const needed = ($("panes").clientWidth * height) / width + 20;
  const share = clamp(needed / $("panes").clientHeight, 0.3, 0.62);
  $("panes").style.setProperty("--share", (100 * share) / (1 - share));
}

function describeMovie() {
  const { movie } = scene;
  const { measures = [], channels = [], axons = [] } = movie ?? {};
  document.body.dataset.shown = movie?.key ?? "";
  tabulate($("measures"), measures, channels);
  explainCounts(movie);
  say("facts", !movie ? "Loading…" : movie.spots && !movie.blind && `${(movie.spots.x.length / movie.frames).toFixed(1)} spots a frame`);
  say("doubts", movie?.doubts ?? list.row.doubts);
  $("axon").replaceChildren(...axons.map(({ name }) => element("option", { value: name }, `Axon ${name}`)));
  $("channel").replaceChildren(...["Both channels", ...channels.map((name) => `Channel ${name}`)].map((name, k) => element("option", { value: k - 1 }, name)));
  Object.assign($("channel"), { value: scene.channel ?? -1, hidden: channels.length < 2 });
  $("cell-body-clear").hidden = !movie?.cell_body_clicked;
}

async function chooseAxon(axon) {
  const { movie, channel } = scene;
  scene.axon = axon;
  Object.assign($("axon"), { value: axon?.name ?? "", hidden: !axon });
  for (const id of ["axon-redraw", "axon-remove", "soma"]) $(id).disabled = !axon;
  $("kymograph-name").textContent = axon ? `Kymograph of axon ${axon.name}, time ↓` : movie ? "No axon: draw one to see its kymograph" : "";
  $("way").textContent = !axon ? "" : axon.directed ? "← soma · anterograde →" : "soma end not set";
  tabulate($("axon-measures"), axon?.measures ?? [], movie?.channels ?? []);
  $("axon-measures").parentElement.hidden = state.blind || !(movie?.axons.length > 1);
  describeSelection();
  const name = axon && `${movie.source} ${axon.id} ${channel}`;
  if (!name || name !== kymograph?.name) kymograph = { name };
  say("no-kymograph", kymograph.excuse);
  if (axon) kymographView.setSize([axon.points.length, movie.frames]);
  if (!axon || !movie.shape) return;
  const [wanted, asked] = [kymograph, { key: movie.key, axon: axon.id, ...(channel !== null && { channel }) }];
  const fetched = kymographs.obtain(name, async () => createImageBitmap(await request("kymograph", asked)));
  // Why there is no picture is said in its place, and so only for as long as this axon is on show.
  Object.assign(wanted, await fetched.then((picture) => ({ picture, excuse: "" }), ({ message }) => ({ excuse: message })));
  say("no-kymograph", kymograph.excuse);
  kymographView.redraw();
}

function chooseChannel(channel) {
  if (!sketch.mayLeave()) return ($("channel").value = scene.channel ?? -1);
  Object.assign(scene, { channel, selection: new Set() });
  $("channel").value = channel ?? -1;
  sketch.set(null);
  chooseAxon(scene.axon);
  player.seek(player.wanted);
}

// A track that is being drawn on a kymograph belongs to that axon.
function changeAxon(axon) {
  if (axon && (!sketch.draft?.onKymograph || sketch.mayLeave())) chooseAxon(axon);
  else $("axon").value = scene.axon?.name ?? "";
}

function describeSelection() {
  scene.frame = player.frame;
  const chosen = scene.movie?.tracks.filter(({ id }) => scene.selection.has(id)) ?? [];
  const one = chosen.length === 1 && chosen[0];
  const inChannel = ({ channel }) => (scene.movie.channels.length > 1 ? `, channel ${scene.movie.channels[channel]}` : "");
  $("selection").textContent = one ? `Track ${one.label}${inChannel(one)}` : chosen.length ? counted(chosen.length, "track") : "No track selected";
  const span = (track) => `${track.frame[0]}–${track.frame.at(-1)}`;
  const kind = ({ motile, direction }) => (motile ? direction || "motile" : "still");
  const motion = ({ measures }) => (!measures ? [["Motion", "not measured"]] : state.blind ? [] : [["Motion", kind(measures)], ["Speed", speed(measures)]]);
  define($("selected"), one
    ? [["Frames", span(one)], ["Bridged", counted(one.bridged.filter(Boolean).length, "frame")], ...motion(one)]
    : chosen.slice(0, 4).map((track) => [`Track ${track.label}`, `frames ${span(track)}`]));
  $("advice").hidden = chosen.length > 0;
  $("delete").disabled = !chosen.length;
  $("join").disabled = chosen.length < 2;
  $("split").disabled = !(one && one.frame[0] < player.wanted && player.wanted <= one.frame.at(-1));
  $("prompt-count").textContent = sketch.draft?.points.length ? counted(sketch.draft.points.length, "point") : "";
  for (const view of [movieView, kymographView]) view.redraw();
}

function drawMovie() {
  if (!scene.movie) return;
  // The average is in the first frame's pixels.
  movieView.picture(player.picture, 1, player.averaged ? tracks.driftAt(scene.movie, scene.frame) : [0, 0]);
  if ($("show-axons").checked) tracks.drawAxons(movieView, scene);
  if ($("show-tracks").checked) tracks.drawTracks(movieView, scene);
  sketch.draw(movieView, false);
  movieView.scaleBar(scene.movie.pixel_size_um, "µm");
}

function drawKymograph(pen) {
  if (!scene.axon) return;
  pen.globalAlpha = $("show-tracks").checked ? 0.66 : 1;
  kymographView.picture(kymograph.picture);
  pen.globalAlpha = 1;
  if ($("show-tracks").checked) tracks.drawOnKymograph(kymographView, scene);
  kymographView.line([[-0.5, player.wanted], [kymographView.size[0] - 0.5, player.wanted]], "#ffffff90", 1);
  sketch.draw(kymographView, true);
  kymographView.scaleBar(scene.movie.pixel_size_um, "µm");
}

// Only what is drawn can be selected.
function select(track, event) {
  if (!(event.shiftKey || event.ctrlKey || event.metaKey)) scene.selection.clear();
  if (track && $("show-tracks").checked && !scene.selection.delete(track.id)) scene.selection.add(track.id);
  describeSelection();
}

function clickMovie(point, event) {
  if (!scene.movie || event.button) return;
  if (sketch.draft) return sketch.add(point, false);
  const track = tracks.trackInMovie(movieView, point, scene);
  select(track, event);
  changeAxon(track ? scene.movie.axons[track.axon[track.rowAt.get(scene.frame)]] : tracks.axonInMovie(movieView, point, scene));
}

function clickKymograph(point, event) {
  if (!scene.axon || event.button) return;
  player.pause();
  player.seek(point[1]);
  if (sketch.draft) sketch.add(point, true);
  else select(tracks.trackInKymograph(kymographView, point, scene), event);
}

function stepAxon(by) {
  const axons = scene.movie?.axons ?? [];
  changeAxon(axons.at((axons.indexOf(scene.axon) + by) % axons.length));
}

function drawTrack() {
  if (scene.movie?.channels.length > 1 && scene.channel === null) hint("Choose the track's channel first, with C or the menu.");
  else if (TRACKED) sketch.begin("draw", { channel: scene.channel ?? 0 });
}

function stepChannel() {
  const next = (scene.channel ?? -1) + 1;
  if (scene.movie?.channels.length > 1) chooseChannel(next < scene.movie.channels.length ? next : null);
}

for (const action of ["delete", "split", "join"]) {
  $(action).onclick = () => correct({ action, tracks: [...scene.selection], frame: player.wanted });
}
for (const part of all("[data-tracks]")) part.hidden = !TRACKED;
$("draw").onclick = drawTrack;
$("axon-new").onclick = () => sketch.begin("axon");
$("axon-redraw").onclick = () => sketch.begin("axon", { axon: scene.axon.id });
$("axon-remove").onclick = () => sketch.mayLeave() && correct({ action: "axon", axon: scene.axon.id, points: null });
$("soma").onclick = () => sketch.begin("soma");
$("cell-body").onclick = () => sketch.begin("cell_body");
$("cell-body-clear").onclick = () => correct({ action: "cell_body", at: null });
$("axon").onchange = () => changeAxon(scene.movie.axons[$("axon").selectedIndex]);
$("channel").onchange = () => chooseChannel($("channel").selectedIndex ? $("channel").selectedIndex - 1 : null);
$("show-tracks").onchange = $("show-axons").onchange = describeSelection;
$("fit").onclick = () => [movieView, kymographView].forEach((view) => view.fit());
// The server hides the names, so the page starts again and holds none. It starts at the top of
// the shuffled list, as the movie on show is known.
$("blind").checked ||= Boolean(sessionStorage.blind);
$("blind").onchange = () => {
  Object.assign(sessionStorage, { blind: $("blind").checked ? "yes" : "", current: "" });
  location.reload();
};
bindKeys([
  [[" "], "Space", "Play or pause", () => $("play").click()],
  [["arrowleft", "arrowright"], "←, →", "One frame back or on; ten with Shift", (key, event) => {
    player.pause();
    player.seek(player.wanted + (key === "arrowleft" ? -1 : 1) * (event.shiftKey ? 10 : 1));
  }],
  [["arrowup", "arrowdown"], "↑, ↓", "Previous or next movie", (key) => list.move(key === "arrowup" ? -1 : 1)],
  ...list.keys,
  [["[", "]"], "[, ]", "Previous or next axon", (key) => stepAxon(key === "[" ? -1 : 1)],
  [["c"], "C", "Next channel, or both", stepChannel],
  [["delete", "backspace"], "Delete", "Delete the selected tracks, or the last point drawn", () => sketch.turn("undo") || $("delete").click()],
  [["s"], "S", "Split the selected track at this frame", () => $("split").click()],
  [["j"], "J", "Join the selected tracks", () => $("join").click()],
  [["t"], "T", "Draw a track", drawTrack],
  [["enter", "escape"], "Enter, Esc", "Finish or cancel a drawing", (key) => (key === "enter" ? sketch.finish() : sketch.set(null))],
  [["h"], "H", "Hide or show the tracks", () => $("show-tracks").click()],
  [["+", "=", "-"], "+, −, wheel", "Zoom. Drag to pan",
    (key) => (scene.movie?.kymograph_only ? kymographView : movieView).zoom(key === "-" ? 1 / 1.4 : 1.4)],
  [["f"], "F", "Fit both views", () => $("fit").click()],
  ...sessionKeys,
]);
startSession({
  draw: () => list.update(usualOrders(TRACKED ? "tracks" : "spots")),
  current: () => list.current,
  visit: (key) => list.choose(key),
  turn: (verb) => sketch.turn(verb),
});
