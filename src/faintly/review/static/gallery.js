// The gallery of windows. A marked window stays in its place until the page is turned.

import { $, element } from "./dom.js";
import { get, state } from "./session.js";

const CLASSES = { 1: "good", 0: "", "-1": "bad" };

export const verdictAt = ({ key, x, y }) =>
  state.summary.marks.find((mark) => mark.key === key && mark.x === x && mark.y === y)?.verdict ?? 0;

export class Gallery {
  // `describe(key)` names a window's micrograph, and `mark(window, verdict)` sends a click.
  constructor(describe, mark) {
    Object.assign(this, { describe, mark, start: 0, windows: [] });
    $("offer").onchange = () => this.load(0);
    $("earlier").onclick = () => this.load(Math.max(this.start - this.page, 0));
    $("later").onclick = () => this.load(this.start + this.stillOffered());
  }

  // Marked windows leave the order, and the later ones move up.
  stillOffered() {
    return this.windows.filter((one) => Boolean(verdictAt(one)) === ($("offer").value === "marked")).length;
  }

  // Show the server's marks. New scores, a new cutoff or a drop choose the windows anew.
  update() {
    if (this.basis !== state.summary.gallery_basis) return this.load(0);
    this.windows.forEach((one, k) => {
      const [tile, verdict] = [$("windows").children[k], verdictAt(one)];
      const [good, bad] = tile.querySelectorAll("button");
      [tile.className, good.ariaPressed, bad.ariaPressed] = [CLASSES[verdict], verdict > 0, verdict < 0];
    });
  }

  async load(start) {
    const [asked, basis] = [(this.asked = get("gallery", { order: $("offer").value, start })), state.summary.gallery_basis];
    $("gallery").inert = true;
    const { windows, total, page } = await asked.catch((error) => {
      this.basis = null;
      throw error;
    });
    if (asked !== this.asked) return;
    if (start && !windows.length) return this.load(0);
    Object.assign(this, { windows, start, page, basis });
    $("windows").replaceChildren(...windows.map((one) => this.tile(one)));
    $("none").hidden = total > 0;
    $("shown").textContent = total ? `${start + 1}–${start + windows.length}` : "";
    $("earlier").disabled = !start;
    $("later").disabled = start + windows.length >= total;
    Object.assign($("gallery"), { inert: false, scrollTop: 0 });
    return this.update();
  }

  tile(one) {
    const [good, bad] = [["good", "✓", "Good"], ["bad", "✕", "Bad"]].map(([verdict, sign, ariaLabel]) =>
      element("button", { ariaLabel, title: ariaLabel, onclick: () => this.mark(one, verdict) }, sign));
    const title = `${this.describe(one.key)} at ${one.x.toFixed()}, ${one.y.toFixed()}`;
    const picture = element("img", { src: one.picture, alt: "window", title: `${title}\n${one.reason || "picked"}` });
    picture.onclick = (event) => this.mark(one, event.shiftKey ? "bad" : "good");
    picture.oncontextmenu = () => (this.mark(one, "bad"), false);
    const short = ["junk", "edge", "overlap"].includes(one.reason) ? one.reason : one.score.toFixed(2).replace("-0.00", "0.00");
    return element("figure", {}, picture, element("figcaption", { className: "row" }, good, element("span", {}, short), bad));
  }
}
