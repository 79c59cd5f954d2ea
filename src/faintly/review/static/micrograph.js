// One micrograph on its canvas: the picture, the picks over it, and which is under the pointer.

import { $, colour, Recent } from "./dom.js";
import { Greys, levelAndSpread } from "./greys.js";
import { details, request } from "./session.js";
import { Viewer } from "./viewer.js";

const [KEPT, REJECTED, BAD] = [colour("kept"), colour("rejected"), "#ff6b5e"];

export class Micrograph {
  // `shown` is the server's account of the micrograph, and null while another is on its way.
  // `click(point, event)` gets clicks on it, and `preview()` gives a cutoff not yet saved.
  constructor({ click, preview }) {
    Object.assign(this, { preview, shown: null, pointed: -1, backdrop: document.createElement("canvas") });
    Object.assign(this, { copies: new Recent(12), originals: new Recent(1) });
    this.viewer = new Viewer($("image"), {
      draw: (pen) => this.shown && this.draw(pen),
      click: (point, event) => this.shown && this.viewer.contains(point) && click(point, event),
      hover: (point) => this.hover(point),
    });
    for (const id of ["show-picks", "show-rejected", "show-junk"]) $(id).onchange = () => this.viewer.redraw();
    $("low-pass").oninput = $("contrast").oninput = $("original").onchange = () => this.develop();
  }

  // Fetch a micrograph, or find it fetched ahead.
  load({ key, source }) {
    const copy = this.copies.obtain(source, async () => Greys.from(await request("copy", { key })));
    return Promise.all([details(key), copy]).then(async ([found, greys]) => {
      const mask = found.junk && Object.assign(new Image(), { src: found.junk });
      await mask?.decode();
      return { ...found, source, greys, mask };
    });
  }

  show(shown) {
    const same = shown?.source === this.shown?.source;
    this.shown = shown;
    this.hover(null);
    if (shown) this.viewer.setSize([shown.shape[1], shown.shape[0]]);
    if (!same) this.develop();
    this.viewer.redraw();
  }

  // Paint the stored copy at once, and the original when it has come.
  async develop() {
    if (!this.shown) return;
    const { key, source, greys, step_px, original_step_px } = this.shown;
    if (!($("original").checked && this.originals.has(source) && this.painted === source)) this.paint(greys, step_px);
    if (!$("original").checked) return;
    const original = await this.originals.obtain(source, async () => Greys.from(await request("original", { key })));
    if (source === this.shown?.source && $("original").checked) this.paint(original, original_step_px);
  }

  // Apply the low-pass, whose slider is in diameters, and the contrast.
  paint(greys, stepPx) {
    const values = greys.blurred(($("low-pass").value * this.shown.diameter_px) / stepPx);
    const [level, spread] = levelAndSpread(values);
    const reach = 4 * spread * 2 ** -$("contrast").value;
    greys.paint(this.backdrop, values, level - reach, level + reach);
    Object.assign(this, { stepPx, painted: this.shown.source });
    this.viewer.redraw();
  }

  isKept(k) {
    const { dropped, follows, score, reason } = this.shown;
    return !dropped && (this.preview() !== null && follows[k] ? score[k] >= this.preview() : !reason[k]);
  }

  isDrawn(k) {
    return $(this.isKept(k) || this.shown.verdict[k] ? "show-picks" : "show-rejected").checked;
  }

  where(test) {
    return [...this.shown.x.keys()].filter(test);
  }

  place(k) {
    return [this.shown.x[k], this.shown.y[k]];
  }

  // Only what is drawn can be clicked: the ice is full of faint candidates.
  candidateAt([x, y]) {
    const away = (k) => Math.hypot(this.shown.x[k] - x, this.shown.y[k] - y) / this.shown.diameter_px;
    return this.where((k) => away(k) <= 0.5 && this.isDrawn(k)).sort((a, b) => away(a) - away(b))[0] ?? -1;
  }

  hover(point) {
    const k = this.shown && point ? this.candidateAt(point) : -1;
    if (k === this.pointed) return;
    this.pointed = k;
    const why = () => (this.isKept(k) ? "picked" : this.shown.reasons[this.shown.reason[k]] || "not picked");
    $("pointed").textContent = k < 0 ? "" : `Score ${this.shown.score[k].toFixed(2)}, ${why()}`;
    this.viewer.redraw();
  }

  draw(pen) {
    const { shown, viewer } = this;
    pen.globalAlpha = shown.dropped ? 0.4 : 1;
    viewer.picture(this.backdrop, this.stepPx);
    if (shown.mask && $("show-junk").checked) viewer.picture(shown.mask, viewer.size[0] / shown.mask.width);
    const radius = (shown.diameter_px * viewer.scale[0]) / 2;
    const places = (test) => this.where((k) => test(k) && this.isDrawn(k)).map((k) => this.place(k));
    viewer.rings(places((k) => !this.isKept(k) && !shown.verdict[k]), radius, REJECTED, 1, [5, 3]);
    viewer.rings(places((k) => this.isKept(k)), radius, KEPT, radius > 12 ? 1.5 : 1.2);
    for (const [verdict, style, sign] of [[1, KEPT, "✓"], [-1, BAD, "✕"]]) {
      const marked = places((k) => shown.verdict[k] === verdict);
      viewer.rings(marked, radius, style, 3);
      for (const [x, y] of radius > 9 ? marked.map((point) => viewer.toScreen(...point)) : []) {
        viewer.tag(sign, [x + 0.75 * radius, y - 0.75 * radius], style, "#171b1e");
      }
    }
    pen.globalAlpha = 1;
    if (this.pointed >= 0) viewer.rings([this.place(this.pointed)], radius + 3, "#fff", 1.5);
    viewer.scaleBar(shown.pixel_size_a && shown.pixel_size_a / 10, "nm");
  }
}
