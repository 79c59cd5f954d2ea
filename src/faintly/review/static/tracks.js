// Draw a movie's tracks and axons on its two views, and find what a click is on.

import { clamp, colour } from "./dom.js";

const COLOURS = ["#35e8b0", "#ffb057", "#62b8ff", "#ff8fc7", "#f4e75a", "#c3a1ff"];
const [SELECTED, UNMEASURED, SPOT] = ["#fff", "#8d979c", colour("kept")];
const CHANNELS = ["#4be34b", "#ff5cff"];
const BRIDGED = [3, 5];
const TAIL_FRAMES = 20;
const REACH_PX = 12;

// Give each track its colour and its rows by frame. Neighbours differ, so that a swap shows.
export function prepared(movie) {
  const tracks = movie.tracks ?? [];
  const middle = (track) => track.distance_px[track.frame.length >> 1] ?? 0;
  [...tracks].sort((a, b) => a.channel - b.channel || a.axon[0] - b.axon[0] || middle(a) - middle(b)).forEach((track, k) => {
    track.colour = track.measures ? COLOURS[k % COLOURS.length] : UNMEASURED;
    track.rowAt = new Map(track.frame.map((frame, row) => [frame, row]));
  });
  const reach = (axis) => 20 + tracks.reduce((most, track) => track[axis].reduce((a, b) => Math.max(a, b), most), 10);
  const size = movie.shape ? [movie.shape[1], movie.shape[0]] : [reach("x"), reach("y")];
  return { ...movie, tracks, axons: movie.axons ?? [], size };
}

export const driftAt = (movie, frame) => movie.drift?.[frame] ?? [0, 0];
export const shifted = (points, [x, y]) => points.map((point) => [point[0] + x, point[1] + y]);

const onShow = ({ movie, channel }) => movie.tracks.filter((track) => channel === null || track.channel === channel);
const onAxon = (scene) => onShow(scene).filter((track) => track.axon.includes(scene.movie.axons.indexOf(scene.axon)));

// Where both channels show, a track's colour tells its channel.
const colourOf = (track, { movie, channel, selection }) => (selection.has(track.id) ? SELECTED
  : track.measures && channel === null && movie.channels.length > 1 ? CHANNELS[track.channel] : track.colour);

// Stroke the points of a track from one of its rows on: solid where the object was seen, and
// dashed where it was bridged or the track has no rows.
function strokeTrack(view, track, points, from, style, width) {
  const guessed = (row) => track.bridged[row] || track.bridged[row - 1] || track.frame[row] - track.frame[row - 1] > 1;
  for (let start = 1, end; start < points.length; start = end) {
    const dashed = Boolean(guessed(from + start));
    for (end = start + 1; end < points.length && Boolean(guessed(from + end)) === dashed;) end++;
    view.line(points.slice(start - 1, end), style, width, dashed ? BRIDGED : []);
  }
}

// Return part of a track as it lies in one frame, which may have drifted since.
function trail(movie, track, frame, from = 0, to = track.frame.length) {
  const now = driftAt(movie, frame);
  return track.frame.slice(from, to).map((then, k) => {
    const [x, y] = driftAt(movie, then);
    return [track.x[from + k] - x + now[0], track.y[from + k] - y + now[1]];
  });
}

function onKymograph(track, { movie, axon }) {
  const place = movie.axons.indexOf(axon);
  return track.frame.map((frame, k) => (track.distance_px[k] === null || track.axon[k] !== place ? null : [track.distance_px[k], frame]));
}

export function drawAxons(view, { movie, frame, axon }) {
  for (const one of movie.axons) {
    const points = shifted(one.points, driftAt(movie, frame));
    const current = one === axon;
    view.line(points, current ? "#ffffffa0" : "#ffffff40", 1, current ? [5, 5] : [2, 5]);
    const inside = points.filter((point) => view.contains(point));
    if (!inside.length) continue;
    const [start, end] = [inside[0], inside.at(-1)];
    if (current && one.directed && !movie.cell_body) view.tag("soma", beyond(view, start, end, 24), "#fff", "#171b1e");
    view.tag(one.name, beyond(view, end, start, 18), ...(current ? ["#fff", "#171b1e"] : ["#3a4247"]));
  }
  if (movie.cell_body) view.tag("cell body", view.toScreen(...shifted([movie.cell_body], driftAt(movie, frame))[0]), "#fff", "#171b1e");
}

// Return a place for a label, past one end of a line, so that it hides no object.
function beyond(view, end, other, marginPx) {
  const length = Math.hypot(end[0] - other[0], end[1] - other[1]) || 1;
  return view.toScreen(...end).map((px, axis) => {
    const moved = px + (marginPx * (end[axis] - other[axis])) / length;
    const inSight = px >= 0 && px <= view.room[axis];
    return inSight ? clamp(moved, 0.8 * marginPx, view.room[axis] - 0.8 * marginPx) : moved;
  });
}

export function drawTracks(view, scene) {
  const { movie, frame, selection } = scene;
  const radius = Math.max(1.3 * movie.width_px * view.scale[0], 5);
  if (movie.spots) {
    const { frame: frames, x, y } = movie.spots;
    view.rings(frames.flatMap((at, k) => (at === frame ? [[x[k], y[k]]] : [])), radius, SPOT, 1.2);
  }
  for (const track of onShow(scene)) {
    const [row, chosen, style] = [track.rowAt.get(frame), selection.has(track.id), colourOf(track, scene)];
    if (chosen) strokeTrack(view, track, trail(movie, track, frame), 0, style, 2);
    if (row === undefined) continue;
    const from = Math.max(row - TAIL_FRAMES, 0);
    if (!chosen) strokeTrack(view, track, trail(movie, track, frame, from, row + 1), from, style, 1.2);
    // The second channel's ring is the wider, so that both show where two travel together.
    view.rings([[track.x[row], track.y[row]]], radius + 3 * track.channel, style, chosen ? 2.5 : 1.2, track.bridged[row] ? BRIDGED : []);
  }
}

export function drawOnKymograph(view, scene) {
  for (const track of onAxon(scene)) {
    const [points, chosen, style] = [onKymograph(track, scene), scene.selection.has(track.id), colourOf(track, scene)];
    if (chosen) view.line(points, "#000a", 6);
    // The second channel's line is set a little aside, so that it does not hide a partner's.
    const aside = style === CHANNELS[1] ? 3 / view.scale[0] : 0;
    strokeTrack(view, track, points.map((point) => point && [point[0] + aside, point[1]]), 0, style, chosen ? 2.5 : 1.3);
    // Rings show where a track begins or ends within the movie, which is where it may be broken.
    view.rings([points[0], points.at(-1)].filter((end) => end && end[1] % (scene.movie.frames - 1)), 3, style, 1.3);
  }
}

// Return the screen's distance from a point to a line, or to its one point.
function awayPx(view, point, line) {
  const [x, y] = view.toScreen(...point);
  return line.reduce((least, end, k) => {
    if (!end) return least;
    const [[ax, ay], [bx, by]] = [view.toScreen(...(line[k - 1] ?? end)), view.toScreen(...end)];
    const along = ((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / ((bx - ax) ** 2 + (by - ay) ** 2 || 1);
    const share = Math.min(Math.max(along, 0), 1);
    return Math.min(least, Math.hypot(ax + share * (bx - ax) - x, ay + share * (by - ay) - y));
  }, Infinity);
}

function nearest(view, point, things, lineOf, reachPx = REACH_PX) {
  const found = things.map((thing) => [awayPx(view, point, lineOf(thing)), thing]);
  return found.filter(([px]) => px <= reachPx).sort((a, b) => a[0] - b[0])[0]?.[1];
}

export function trackInMovie(view, point, scene) {
  const { movie, frame } = scene;
  const present = onShow(scene).filter((track) => track.rowAt.has(frame));
  const here = (track) => trail(movie, track, frame, track.rowAt.get(frame), track.rowAt.get(frame) + 1);
  return nearest(view, point, present, here, Math.max(1.3 * movie.width_px * view.scale[0], REACH_PX));
}

export const axonInMovie = (view, point, { movie, frame }) =>
  nearest(view, point, movie.axons, (axon) => shifted(axon.points, driftAt(movie, frame)));

export const trackInKymograph = (view, point, scene) => nearest(view, point, onAxon(scene), (track) => onKymograph(track, scene));
