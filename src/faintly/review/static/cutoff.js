// The cutoff's slider, over a histogram of the run's scores.

import { $, clamp, counted, say } from "./dom.js";
import { act, state } from "./session.js";

const rounded = (score) => Number(score.toFixed(3));

export class Cutoff {
  // From the slider's move until the server's answer, its value is in `preview`. `moved()` is
  // called whenever that changes.
  constructor(moved) {
    Object.assign(this, { moved, preview: null });
    $("cutoff").onpointerdown = () => (this.dragging = true);
    // A drag that ends where it began is no change, but has left a preview.
    const release = () => {
      if (this.dragging && this.preview !== null) this.send({ step: false });
      this.dragging = false;
    };
    for (const kind of ["pointerup", "pointercancel", "change"]) addEventListener(kind, release);
    $("cutoff").oninput = () => this.slide(Number($("cutoff").value));
    $("cutoff-reset").onclick = () => act("Resetting the cutoff", { action: "cutoff", value: null, scale: this.scores.scale });
  }

  get scores() {
    return state.summary.scores;
  }

  step(by) {
    this.slide(clamp(Number($("cutoff").value) + by, 0, this.scores.edges.length - 1));
  }

  slide(place) {
    const { edges, scale } = this.scores;
    Object.assign(this, { preview: edges[place], scale });
    this.moved();
    if (!this.dragging) this.send({ step: true });
  }

  // Steps made while one waits its turn go with it, and a run of steps is one entry to undo.
  async send({ step }) {
    if (this.queued) return;
    const turn = (this.queued = this.latest = {});
    const done = await act("Moving the cutoff", () => {
      this.queued = null;
      return { action: "cutoff", value: this.preview, scale: this.scale, step };
    });
    if (turn !== this.latest || (done && this.dragging)) return;
    this.preview = null;
    this.moved();
  }

  draw() {
    const { edges, counts, steps_per_bin: steps, totals, cutoff, computed, set_aside } = this.scores;
    const value = this.preview ?? cutoff ?? computed;
    const place = edges.findLastIndex((edge) => edge < value - 1e-6) + 1;
    Object.assign($("cutoff"), { max: edges.length - 1, value: place });
    // The square root keeps the particles visible beside the far more numerous noise.
    const heights = counts.map(Math.sqrt);
    const [across, up] = [100 / counts.length, 100 / Math.max(...heights, 1)];
    const bars = (kept) => heights.map((height, bin) => ((bin + 0.5) * steps > place) !== kept ? ""
      : `M${bin * across} 100v${-height * up}h${0.85 * across}V100z`).join("");
    const shapes = [bars(false), bars(true), `M${(place / steps) * across} 0V100`];
    shapes.forEach((shape, k) => $("histogram").children[k].setAttribute("d", shape));

    const exact = this.preview === null ? state.summary.picks : null;
    const estimate = Math.round(totals[Math.min(place, totals.length - 1)].toPrecision(3));
    $("total").textContent = `${exact === null ? "About " : ""}${counted(exact ?? estimate, "pick")} in the run`;
    $("cutoff-value").textContent = rounded(value);
    $("cutoff-reset").hidden = cutoff === null;
    say("cutoff-note", set_aside !== null && `Your cutoff of ${rounded(set_aside)} was set on other scores, so these start from their own.`);
  }
}
