// A track, an axon or a soma end that is being drawn, until it is sent as a correction.

import { $, toast } from "./dom.js";
import { driftAt, shifted } from "./tracks.js";

const PROMPTS = {
  draw: "Click along it on the kymograph, or on the movie frame by frame.",
  axon: "Click along the axon on the movie.",
  soma: "Click the end of the axon that is nearer the cell body.",
};
const INK = "#fff";

export class Sketch {
  // `send(action)` makes the correction, and `redraw()` shows the points so far.
  constructor(send, redraw) {
    Object.assign(this, { send, redraw, kind: null, points: [] });
    $("finish").onclick = () => this.finish();
    $("cancel").onclick = () => this.begin(null);
  }

  // `axon` is the one to redraw or turn.
  begin(kind, axon = null) {
    Object.assign(this, { kind, axon, points: [], onKymograph: false });
    $("prompt").hidden = !kind;
    $("prompt-text").textContent = PROMPTS[kind] ?? "";
    $("finish").hidden = kind === "soma";
    this.redraw();
  }

  // Points are kept as [frame, x, y] less the drift, or as [frame, distance] on a kymograph.
  add(point, onKymograph, { movie, frame, axon }) {
    const [x, y] = shifted([point], driftAt(movie, frame).map((px) => -px))[0];
    if (this.kind === "soma") {
      const end = axon.points.at(point[0] < axon.points.length / 2 ? 0 : -1);
      this.send({ action: "soma", axon: axon.name, at: onKymograph ? end : [x, y] });
      return this.begin(null);
    }
    if (onKymograph && this.kind === "axon") return toast("An axon is drawn on the movie.");
    if (onKymograph !== this.onKymograph) this.points = [];
    Object.assign(this, { onKymograph, movie }, onKymograph && { axon });
    const added = onKymograph ? [Math.round(point[1]), point[0]] : [frame, x, y];
    if (this.kind === "draw") this.points = this.points.filter(([at]) => at !== added[0]);
    this.points.push(added);
    this.redraw();
  }

  takeBack() {
    this.points.pop();
    this.redraw();
  }

  async finish() {
    if (!this.kind) return;
    const { kind: action, movie, onKymograph } = this;
    if (this.points.length < 2) {
      return toast(action === "draw" ? "A track needs points in two frames." : "Click two points or more.");
    }
    const inItsFrame = ([frame, ...steady]) => [frame, ...shifted([steady], driftAt(movie, frame))[0]];
    const points = onKymograph ? this.points
      : this.points.map(action === "draw" ? inItsFrame : (point) => point.slice(1));
    const axon = action === "axon" || onKymograph ? this.axon?.name : null;
    this.begin(null);
    await this.send({ action, points, axon });
  }

  draw(view, onKymograph, { movie, frame }) {
    if (onKymograph !== this.onKymograph) return;
    const inOrder = this.kind === "draw" ? [...this.points].sort((a, b) => a[0] - b[0]) : this.points;
    const points = onKymograph ? inOrder.map(([at, distance]) => [distance, at])
      : shifted(inOrder.map((point) => point.slice(1)), driftAt(movie, frame));
    view.line(points, "#000a", 5);
    view.line(points, INK, 2);
    view.rings(points, 2, INK, 4);
  }
}
