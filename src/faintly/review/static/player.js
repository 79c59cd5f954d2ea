// Fetch a movie's frames a little ahead of need, and play them.

import { $, clamp, Recent } from "./dom.js";
import { Greys, levelAndSpread } from "./greys.js";
import { notify } from "./notices.js";
import { complain, Refusal, request } from "./session.js";

const AHEAD = 4;
const CACHED_BYTES = 2e8;
const [GREY, GREEN_AND_MAGENTA] = [0x010101, [0x000100, 0x010001]];

export class Player {
  // `wanted` is the frame that the page names. `frame` follows once its picture is ready, so that
  // the tracks never run ahead of it. `moved()` is called when either changes, and `channels()`
  // gives the numbers of those to show.
  constructor(moved, channels) {
    Object.assign(this, { moved, channels, frame: 0, wanted: 0 });
    [this.canvas, this.layer] = [0, 1].map(() => document.createElement("canvas"));
    $("frame").oninput = () => this.seek(Number($("frame").value));
    $("play").onclick = () => (this.playing ? this.pause() : this.play());
    $("low-pass").oninput = $("brightness").oninput = $("average").onchange = () => this.seek(this.wanted);
  }

  close() {
    this.pause();
    Object.assign(this, { movie: null, picture: null, frame: 0, wanted: 0, turn: null });
  }

  open(movie) {
    if (!this.movie) {
      const [height, width] = movie.shape ?? [1, 1];
      const cache = new Recent(Math.max(CACHED_BYTES / (width * height), 4 * AHEAD));
      Object.assign(this, { cache, missing: false, gammas: [] });
    }
    this.movie = movie;
    $("frame").max = movie.frames - 1;
    $("average").disabled = !movie.playable;
    return this.seek(this.wanted);
  }

  // Return each channel's picture of a frame, or with null of the average.
  load(frame) {
    const { key } = this.movie;
    const fetched = async (channel) => Greys.from(await request(frame === null ? "average" : "frame", { key, channel, frame }));
    return Promise.all(this.channels().map((channel) => this.cache.obtain(`${channel} ${frame}`, () => fetched(channel))));
  }

  async seek(frame) {
    if (!this.movie) return;
    frame = this.wanted = $("frame").value = clamp(Math.round(frame), 0, this.movie.frames - 1);
    const [{ playable, frames, times_s }, turn] = [this.movie, (this.turn = {})];
    $("time").textContent = `Frame ${frame}${times_s ? ` · ${times_s[frame].toFixed(1)} s` : ""}`;
    this.moved();
    const averaged = this.missing || $("average").checked;
    const pictures = playable && await this.load(averaged ? null : frame).catch((error) => {
      if (turn !== this.turn) return null;
      this.pause();
      if (averaged || !(error instanceof Refusal)) return complain(error);
      // Where the movie's file is gone, the average that the run keeps stands in for it.
      notify("frames", `${error.message} Its average is shown instead.`);
      this.missing = true;
      return this.seek(frame);
    });
    if (turn !== this.turn) return;
    Object.assign(this, { frame, averaged, picture: pictures && this.paint(pictures) });
    this.moved();
    for (let k = 1; k <= AHEAD && playable && !averaged; k++) this.load((frame + k) % frames).catch(() => {});
  }

  paint(pictures) {
    Object.assign(this.canvas, { width: pictures[0].width, height: pictures[0].height });
    const pen = Object.assign(this.canvas.getContext("2d"), { globalCompositeOperation: "lighter" });
    this.channels().forEach((channel, k) => {
      // Every movie starts with the same dark grey for its background, on which the tracks show.
      this.gammas[channel] ??= clamp(Math.log(0.2) / Math.log(levelAndSpread(pictures[k].levels)[0] / 256), 0.55, 1.6);
      const [gamma, tint] = [this.gammas[channel] * 2 ** -$("brightness").value, pictures.length > 1 ? GREEN_AND_MAGENTA[k] : GREY];
      pen.drawImage(pictures[k].paint(this.layer, pictures[k].blurred(Number($("low-pass").value)), 0, 255, gamma, tint), 0, 0);
    });
    return this.canvas;
  }

  async play() {
    if (!this.movie) return;
    const run = (this.playing = {});
    $("play").textContent = "Pause";
    while (this.playing === run) {
      const beat = new Promise((resolve) => setTimeout(resolve, 1000 / $("rate").value));
      await Promise.all([this.seek((this.wanted + 1) % this.movie.frames), beat]);
    }
  }

  pause() {
    this.playing = null;
    $("play").textContent = "Play";
  }
}
