// A canvas that pans and zooms. Positions are pixel centres from 0, as in every table.

import { clamp } from "./dom.js";

const MARGIN_PX = 10;
const DRAG_PX = 4;

export class Viewer {
  // `draw(pen)` paints it. `click(point, event)` and `hover(point)` get positions in the image.
  constructor(canvas, { draw, click, hover = () => {}, stretch = false }) {
    Object.assign(this, { canvas, paint: draw, stretch, size: [1, 1], pen: canvas.getContext("2d") });
    new ResizeObserver(() => this.resize()).observe(canvas);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerleave = () => hover(null);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.grab = { at: offset(event), origin: this.origin, moved: false };
    };
    canvas.onpointermove = (event) => (this.grab ? this.drag(event) : hover(this.toImage(offset(event))));
    canvas.onpointerup = (event) => {
      const clicked = this.grab && !this.grab.moved;
      this.grab = null;
      if (clicked) click(this.toImage(offset(event)), event);
    };
    canvas.onpointercancel = () => (this.grab = null);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -100, 100) / 400), offset(event));
    }, { passive: false });
    this.fit();
  }

  get room() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  // The view stays as it is from one image to the next of the same size.
  setSize(size) {
    const same = size.every((value, axis) => value === this.size[axis]);
    this.size = size;
    if (same) this.redraw();
    else this.fit();
  }

  resize() {
    if (!this.room[0]) return;
    [this.canvas.width, this.canvas.height] = this.room.map((px) => px * devicePixelRatio);
    if (this.fitted) this.fit();
    this.draw();
  }

  fit() {
    const scales = this.room.map((px, axis) => Math.max(px - 2 * MARGIN_PX, 1) / this.size[axis]);
    this.scale = this.stretch ? scales : scales.map(() => Math.min(...scales));
    this.origin = this.room.map((px, axis) => (px - this.size[axis] * this.scale[axis]) / 2);
    Object.assign(this, { fitted: true, zoomed: 1 });
    this.redraw();
  }

  zoom(factor, at = this.room.map((px) => px / 2)) {
    const zoomed = clamp(this.zoomed * factor, 1, 60);
    if (zoomed === 1) return this.fit();
    factor = zoomed / this.zoomed;
    this.scale = this.scale.map((scale) => scale * factor);
    this.origin = this.origin.map((px, axis) => at[axis] + (px - at[axis]) * factor);
    Object.assign(this, { fitted: false, zoomed });
    this.redraw();
  }

  drag(event) {
    const moved = offset(event).map((px, axis) => px - this.grab.at[axis]);
    this.grab.moved ||= Math.hypot(...moved) > DRAG_PX;
    if (!this.grab.moved) return;
    this.origin = this.grab.origin.map((px, axis) => px + moved[axis]);
    this.fitted = false;
    this.redraw();
  }

  toImage(point) {
    return point.map((px, axis) => (px - this.origin[axis]) / this.scale[axis] - 0.5);
  }

  toScreen(x, y) {
    return [this.origin[0] + (x + 0.5) * this.scale[0], this.origin[1] + (y + 0.5) * this.scale[1]];
  }

  contains(point) {
    return point.every((px, axis) => px >= -0.5 && px < this.size[axis] - 0.5);
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      this.draw();
    });
  }

  draw() {
    this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.pen.clearRect(0, 0, ...this.room);
    Object.assign(this.pen, { lineJoin: "round", lineCap: "round", imageSmoothingQuality: "high" });
    this.paint(this.pen);
  }

  // Draw a picture whose pixels are `step` of the image's, or a black field where there is none.
  picture(source, step = 1, [x, y] = [0, 0]) {
    const size = source ? [source.width * step, source.height * step] : this.size;
    const box = [...this.toScreen(x - 0.5, y - 0.5), ...size.map((px, axis) => px * this.scale[axis])];
    this.pen.fillStyle = "#000";
    if (source) this.pen.drawImage(source, ...box);
    else this.pen.fillRect(...box);
  }

  // Stroke a line through [x, y] points. It breaks wherever a point is null.
  line(points, style, width = 1.5, dashes = []) {
    this.pen.beginPath();
    points.forEach((point, k) => point && this.pen[points[k - 1] ? "lineTo" : "moveTo"](...this.toScreen(...point)));
    this.stroke(style, width, dashes);
  }

  // Stroke rings whose radius is in pixels of the screen.
  rings(points, radius, style, width = 1.5, dashes = []) {
    this.pen.beginPath();
    for (const [x, y] of points.map((point) => this.toScreen(...point))) {
      this.pen.moveTo(x + radius, y);
      this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    }
    this.stroke(style, width, dashes);
  }

  stroke(strokeStyle, lineWidth, dashes) {
    Object.assign(this.pen, { strokeStyle, lineWidth }).setLineDash(dashes);
    this.pen.stroke();
  }

  // Write on a small plate, centred on a point of the screen.
  tag(text, [x, y], background = "#171b1ecc", ink = "#fff") {
    const { pen } = this;
    Object.assign(pen, { font: "600 11px Inter, system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    const width = Math.max(pen.measureText(text).width + 8, 16);
    pen.beginPath();
    pen.roundRect(x - width / 2, y - 8, width, 16, 8);
    pen.fillStyle = background;
    pen.fill();
    pen.fillStyle = ink;
    pen.fillText(text, x, y + 0.5);
  }

  // `perPixel` is in `unit`, and null where the calibration is unknown.
  scaleBar(perPixel, unit) {
    const most = (110 / this.scale[0]) * (perPixel ?? 1);
    const power = 10 ** Math.floor(Math.log10(most));
    const length = [5, 2, 1].map((digit) => digit * power).find((value) => value <= most) ?? power;
    const px = (length / (perPixel ?? 1)) * this.scale[0];
    const left = Math.max(this.origin[0], 0) + 12;
    const bottom = Math.min(this.origin[1] + this.size[1] * this.scale[1], this.room[1]) - 12;
    this.tag(`${Number(length.toPrecision(1))} ${perPixel ? unit : "px"}`, [left + px / 2, bottom - 12]);
    this.pen.fillRect(left, bottom, px, 3);
  }
}

const offset = (event) => [event.offsetX, event.offsetY];
