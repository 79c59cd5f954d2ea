// Draw a movie's tracks and axons on its two views, and find what a click is on.

import { clamp, colour } from "./dom.js";

const COLOURS = ["#35e8b0", "#ffb057", "#62b8ff", "#ff8fc7", "#f4e75a", "#c3a1ff"];
const [SELECTED, UNMEASURED, SPOT] = ["#fff", "#8d979c", colour("kept")];
const TAIL_FRAMES = 20;
const REACH_PX = 12;

// Give each track its colour and its rows by frame. Neighbours differ, so that a swap shows.
export function prepared(movie) {
  const tracks = movie.tracks ?? [];
  const middle = (track) => track.distance_px[track.frame.length >> 1] ?? 0;
  [...tracks].sort((a, b) => a.axon.localeCompare(b.axon) || middle(a) - middle(b)).forEach((track, k) => {
    track.colour = track.measures ? COLOURS[k % COLOURS.length] : UNMEASURED;
    track.rowAt = new Map(track.frame.map((frame, row) => [frame, row]));
  });
  const reach = (axis) => 20 + tracks.reduce((most, track) => track[axis].reduce((a, b) => Math.max(a, b), most), 10);
  const size = movie.shape ? [movie.shape[1], movie.shape[0]] : [reach("x"), reach("y")];
  return { ...movie, tracks, axons: movie.axons ?? [], size };
}

export const driftAt = (movie, frame) => movie.drift?.[frame] ?? [0, 0];
export const shifted = (points, [x, y]) => points.map((point) => [point[0] + x, point[1] + y]);

// Return part of a track as it lies in one frame, which may have drifted since.
function trail(movie, track, frame, from = 0, to = track.frame.length) {
  const now = driftAt(movie, frame);
  return track.frame.slice(from, to).map((then, k) => {
    const [x, y] = driftAt(movie, then);
    return [track.x[from + k] - x + now[0], track.y[from + k] - y + now[1]];
  });
}

const onKymograph = (track) =>
  track.frame.map((frame, k) => (track.distance_px[k] === null ? null : [track.distance_px[k], frame]));

export function drawAxons(view, { movie, frame, axon }) {
  for (const one of movie.axons) {
    const points = shifted(one.points, driftAt(movie, frame));
    const current = one === axon;
    view.line(points, current ? "#ffffffa0" : "#ffffff40", 1, current ? [5, 5] : [2, 5]);
    const inside = points.filter((point) => view.contains(point));
    if (!inside.length) continue;
    const [start, end] = [inside[0], inside.at(-1)];
    if (current && one.directed) view.tag("soma", beyond(view, start, end, 24), "#fff", "#171b1e");
    view.tag(one.name, beyond(view, end, start, 18), ...(current ? ["#fff", "#171b1e"] : ["#3a4247"]));
  }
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

export function drawTracks(view, { movie, frame, selection }) {
  const radius = Math.max(1.3 * movie.width_px * view.scale[0], 5);
  if (movie.spots) {
    const { frame: frames, x, y } = movie.spots;
    view.rings(frames.flatMap((at, k) => (at === frame ? [[x[k], y[k]]] : [])), radius, SPOT, 1.2);
  }
  for (const track of movie.tracks) {
    const [row, chosen] = [track.rowAt.get(frame), selection.has(track.id)];
    if (chosen) view.line(trail(movie, track, frame), SELECTED, 2);
    if (row === undefined) continue;
    if (!chosen) view.line(trail(movie, track, frame, Math.max(row - TAIL_FRAMES, 0), row + 1), track.colour, 1.2);
    const style = chosen ? [SELECTED, 2.5] : [track.colour, 1.2];
    view.rings([[track.x[row], track.y[row]]], radius, ...style, track.bridged[row] ? [2, 4] : []);
  }
}

export function drawOnKymograph(view, { movie, axon, selection }) {
  for (const track of movie.tracks.filter((one) => one.axon === axon.name)) {
    const [points, chosen] = [onKymograph(track), selection.has(track.id)];
    if (chosen) view.line(points, "#000a", 6);
    view.line(points, chosen ? SELECTED : track.colour, chosen ? 2.5 : 1.3);
    // Rings show where a track begins or ends within the movie, which is where it may be broken.
    const ends = [points[0], points.at(-1)].filter((end) => end && end[1] % (movie.frames - 1));
    view.rings(ends, 3, chosen ? SELECTED : track.colour, 1.3);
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

export function trackInMovie(view, point, { movie, frame }) {
  const present = movie.tracks.filter((track) => track.rowAt.has(frame));
  const here = (track) => trail(movie, track, frame, track.rowAt.get(frame), track.rowAt.get(frame) + 1);
  return nearest(view, point, present, here, Math.max(1.3 * movie.width_px * view.scale[0], REACH_PX));
}

export const axonInMovie = (view, point, { movie, frame }) =>
  nearest(view, point, movie.axons, (axon) => shifted(axon.points, driftAt(movie, frame)));

export const trackInKymograph = (view, point, { movie, axon }) =>
  nearest(view, point, movie.tracks.filter((track) => track.axon === axon.name), onKymograph);
