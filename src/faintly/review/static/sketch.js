// A track, an axon, a soma end or a cell body that is being drawn, until the server has taken it.

import { $ } from "./dom.js";
import { hint } from "./notices.js";
import { driftAt, shifted } from "./tracks.js";

const PROMPTS = {
  draw: "Click along the track, on the kymograph or frame by frame on the movie.",
  axon: "Click along the axon on the movie.",
  soma: "Click the end of the axon that is nearer the cell body.",
  cell_body: "Click the cell body on the movie.",
};
const INK = "#fff";

export class Sketch {
  // `send(action)` makes the correction and tells whether it was taken. `changed()` shows the draft.
  constructor(scene, send, changed) {
    Object.assign(this, { scene, send, changed, draft: null });
    $("finish").onclick = () => this.finish();
    $("cancel").onclick = () => this.set(null);
  }

  // `said` goes with the action: the axon to redraw or turn, or a track's channel.
  begin(action, said = {}) {
    if (!this.scene.movie || !this.mayLeave()) return;
    this.scene.selection.clear();
    this.set({ action, said, points: [], takenBack: [], onKymograph: false });
  }

  set(draft) {
    this.draft = draft;
    $("prompt").hidden = !draft;
    $("prompt-text").textContent = PROMPTS[draft?.action] ?? "";
    $("finish").hidden = !["draw", "axon"].includes(draft?.action);
    this.changed();
  }

  // Points are never thrown away but by Cancel.
  mayLeave() {
    if (this.draft?.points.length) hint("Finish the drawing with Enter, or cancel it with Esc.");
    return !this.draft?.points.length;
  }

  // Points are kept as [frame, x, y] less the drift, or as [frame, distance] on a kymograph.
  add(point, onKymograph) {
    const [{ draft }, { movie, frame, axon }] = [this, this.scene];
    const [x, y] = shifted([point], driftAt(movie, frame).map((px) => -px))[0];
    if (draft.action === "soma") {
      const end = axon.points.at(point[0] < axon.points.length / 2 ? 0 : -1);
      return this.submit({ axon: axon.id, at: onKymograph ? end : [x, y] });
    }
    if (onKymograph && draft.action !== "draw") return hint(PROMPTS[draft.action]);
    if (draft.action === "cell_body") return this.submit({ at: [x, y] });
    if (draft.points.length && onKymograph !== draft.onKymograph) {
      return hint(`This track was begun on the ${draft.onKymograph ? "kymograph" : "movie"}. Go on there.`);
    }
    if (draft.action === "draw" && !draft.points.length) draft.said.axon = onKymograph ? axon.id : null;
    const added = onKymograph ? [Math.round(point[1]), point[0]] : [frame, x, y];
    const others = draft.points.filter(([at]) => draft.action !== "draw" || at !== added[0]);
    this.set({ ...draft, onKymograph, points: [...others, added], takenBack: [] });
  }

  // While there is a draft, undo and redo belong to its points.
  turn(verb) {
    if (!this.draft) return false;
    const { points, takenBack } = this.draft;
    const [from, to] = verb === "undo" ? [points, takenBack] : [takenBack, points];
    to.push(...from.splice(-1));
    this.changed();
    return true;
  }

  finish() {
    if (!this.draft || $("finish").hidden) return;
    const { action, points, onKymograph } = this.draft;
    if (points.length < 2) return hint(action === "draw" ? "A track needs points in two frames." : "Click two points or more.");
    const inItsFrame = ([frame, ...steady]) => [frame, ...shifted([steady], driftAt(this.scene.movie, frame))[0]];
    this.submit({ points: onKymograph ? points : points.map(action === "draw" ? inItsFrame : (point) => point.slice(1)) });
  }

  // A drawing that is refused comes back, to be mended.
  async submit(said) {
    const [{ draft }, { key }] = [this, this.scene.movie];
    this.set(null);
    const taken = await this.send({ action: draft.action, ...draft.said, ...said });
    if (!taken && draft.points.length && !this.draft && key === this.scene.movie?.key) this.set(draft);
  }

  draw(view, onKymograph) {
    if (onKymograph !== this.draft?.onKymograph) return;
    const [{ action, points }, { movie, frame }] = [this.draft, this.scene];
    const inOrder = action === "draw" ? points.toSorted((a, b) => a[0] - b[0]) : points;
    const line = onKymograph ? inOrder.map(([at, distance]) => [distance, at])
      : shifted(inOrder.map((point) => point.slice(1)), driftAt(movie, frame));
    view.line(line, "#000a", 5);
    view.line(line, INK, 2);
    view.rings(line, 2, INK, 4);
  }
}
