// The gallery of windows. A marked window stays in its place until the page is turned.

import { $, element } from "./dom.js";
import { act, get } from "./session.js";

const VERDICTS = { 1: "good", 0: "none", "-1": "bad" };

export class Gallery {
  // `describe(key)` names a window's micrograph.
  constructor(describe) {
    Object.assign(this, { describe, start: 0, windows: [] });
    $("offer").onchange = () => this.load(0);
    $("earlier").onclick = () => this.load(Math.max(this.start - this.page, 0));
    $("later").onclick = () => this.load(this.start + this.stillOffered());
  }

  // Marked windows leave the order, and the later ones move up.
  stillOffered() {
    const stays = (one) => Boolean(one.verdict) === ($("offer").value === "marked");
    return this.windows.filter(stays).length;
  }

  async load(start = this.start) {
    const asked = (this.asked = get(`parts/gallery?order=${$("offer").value}&start=${start}`));
    const { windows, total, page } = await asked;
    if (asked !== this.asked) return;
    if (start && !windows.length) return this.load(0);
    Object.assign(this, { windows, start, page });
    $("windows").replaceChildren(...windows.map((one) => this.tile(one)));
    $("none").hidden = total > 0;
    $("shown").textContent = total ? `${start + 1}–${start + windows.length}` : "";
    $("earlier").disabled = !start;
    $("later").disabled = start + windows.length >= total;
    $("gallery").scrollTop = 0;
  }

  tile(one) {
    const mark = async (verdict) => {
      let next;
      await act(() => {
        next = one.verdict === verdict ? 0 : verdict;
        return { action: "mark", key: one.key, x: one.x, y: one.y, verdict: VERDICTS[next] };
      });
      one.verdict = next;
      show();
    };
    const [good, bad] = [[1, "✓", "Good"], [-1, "✕", "Bad"]].map(([verdict, sign, ariaLabel]) =>
      element("button", { ariaLabel, title: ariaLabel, onclick: () => mark(verdict) }, sign));
    const title = `${this.describe(one.key)} at ${one.x.toFixed()}, ${one.y.toFixed()}`;
    const picture = element("img", { src: one.picture, alt: "window", title: `${title}\n${one.reason || "picked"}` });
    picture.onclick = (event) => mark(event.shiftKey ? -1 : 1);
    picture.oncontextmenu = () => (mark(-1), false);
    const short = ["junk", "edge"].includes(one.reason) ? one.reason : one.score.toFixed(2).replace("-0.00", "0.00");
    const caption = element("figcaption", { className: "row" }, good, element("span", {}, short), bad);
    const tile = element("figure", {}, picture, caption);
    const show = () => {
      tile.className = VERDICTS[one.verdict];
      [good.ariaPressed, bad.ariaPressed] = [one.verdict > 0, one.verdict < 0];
    };
    show();
    return tile;
  }
}
