// Fetch a movie's frames a little ahead of need, and play them.

import { $, clamp, Recent } from "./dom.js";
import { Greys, levelAndSpread } from "./greys.js";
import { request } from "./session.js";

const AHEAD = 4;
const CACHED_BYTES = 2e8;

export class Player {
  // `frame` changes only once its picture is ready, so that the tracks never run ahead of it.
  constructor(shown) {
    Object.assign(this, { shown, frame: 0, wanted: 0, canvas: document.createElement("canvas") });
    $("frame").oninput = () => this.seek(Number($("frame").value));
    $("play").onclick = () => (this.playing ? this.pause() : this.play());
    $("low-pass").oninput = $("brightness").oninput = $("average").onchange = () => this.seek(this.wanted);
  }

  open(key, movie) {
    this.pause();
    const [height, width] = movie.shape ?? [1, 1];
    const cache = new Recent(Math.max(CACHED_BYTES / (width * height), 2 * AHEAD));
    Object.assign(this, { key, movie, cache, picture: null, missing: !movie.shape, frame: 0, gamma: null });
    $("frame").max = movie.frames - 1;
    $("average").disabled = !movie.shape;
    return this.seek(0);
  }

  load(name) {
    return this.cache.obtain(name, async () => Greys.from(await request(`inputs/${this.key}/${name}`)));
  }

  async seek(frame) {
    frame = this.wanted = $("frame").value = clamp(Math.round(frame), 0, this.movie.frames - 1);
    const [{ movie }, turn] = [this, (this.turn = {})];
    // Where the movie's file is gone, the average that the run keeps stands in for it.
    const averaged = this.missing || $("average").checked;
    const greys = movie.shape && await this.load(averaged ? "average" : `frame?frame=${frame}`).catch((error) => {
      if (averaged || movie !== this.movie) throw error;
      this.missing = true;
      Promise.reject(error);
      return this.load("average");
    });
    if (turn !== this.turn) return;
    // Every movie starts with the same dark grey for its background, on which the tracks show.
    if (greys) this.gamma ??= clamp(Math.log(0.2) / Math.log(levelAndSpread(greys.levels)[0] / 256), 0.55, 1.6);
    const gamma = this.gamma * 2 ** -$("brightness").value;
    this.picture = greys && greys.paint(this.canvas, greys.blurred(Number($("low-pass").value)), 0, 255, gamma);
    Object.assign(this, { frame, averaged: this.missing || averaged });
    const seconds = movie.interval_s ? ` · ${(frame * movie.interval_s).toFixed(1)} s` : "";
    $("time").textContent = `Frame ${frame}${seconds}`;
    this.shown();
    for (let k = 1; k <= AHEAD && !this.averaged; k++) this.load(`frame?frame=${(frame + k) % movie.frames}`);
  }

  async play() {
    const run = (this.playing = {});
    $("play").textContent = "Pause";
    try {
      while (this.playing === run) {
        const beat = new Promise((resolve) => setTimeout(resolve, 1000 / $("rate").value));
        await Promise.all([this.seek((this.wanted + 1) % this.movie.frames), beat]);
      }
    } finally {
      if (this.playing === run) this.pause();
    }
  }

  pause() {
    this.playing = null;
    $("play").textContent = "Play";
  }
}
