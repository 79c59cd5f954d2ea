// The cutoff's slider, over a histogram of the run's scores.

import { $, counted } from "./dom.js";
import { act, get } from "./session.js";

export class Cutoff {
  // `moved` is called as the slider moves. Until the server has the value, it is in `preview`.
  constructor(moved) {
    this.preview = null;
    $("cutoff").oninput = () => {
      this.preview = this.scores.edges[$("cutoff").value];
      this.draw();
      moved();
    };
    $("cutoff").onchange = () => act({ action: "cutoff", value: this.preview });
    $("cutoff-reset").onclick = () => act({ action: "cutoff", value: null });
  }

  async load() {
    this.scores = await get("parts/scores");
    const { edges, cutoff, computed } = this.scores;
    if ($("cutoff").matches(":active")) return;
    this.preview = null;
    const place = edges.findIndex((edge) => edge >= (cutoff ?? computed) - 1e-6);
    Object.assign($("cutoff"), { max: edges.length - 1, value: place < 0 ? edges.length : place });
    this.draw();
  }

  draw() {
    const { counts, steps_per_bin: steps, cutoff, computed, share, marked_good } = this.scores;
    const place = Number($("cutoff").value);
    const sum = (from, to) => counts.slice(from, to).reduce((total, count) => total + count, 0);
    const starts = Array.from({ length: counts.length / steps }, (_, bin) => bin * steps);
    // The square root keeps the particles visible beside the far more numerous noise.
    const heights = starts.map((start) => Math.sqrt(sum(start, start + steps)));
    const [across, up] = [100 / counts.length, 100 / Math.max(...heights, 1)];
    const bars = (kept) => starts.map((start, bin) => (start + steps / 2 > place) !== kept ? ""
      : `M${start * across} 100v${-heights[bin] * up}h${0.85 * steps * across}V100z`).join("");
    const shapes = [bars(false), bars(true), `M${place * across} 0V100`];
    shapes.forEach((shape, k) => $("histogram").children[k].setAttribute("d", shape));

    const total = (sum(place) + marked_good) / share;
    const rounded = share < 1 ? Number(total.toPrecision(2)) : total;
    $("total").textContent = `${share < 1 ? "About " : ""}${counted(Math.round(rounded), "pick")} in the run`;
    $("cutoff-value").textContent = Number((this.preview ?? cutoff ?? computed).toFixed(3));
    $("cutoff-reset").hidden = cutoff === null;
  }
}
