// A grey image that can be blurred and given another contrast, without asking the server.

export class Greys {
  static async from(blob) {
    const image = await createImageBitmap(blob);
    const { width, height } = image;
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    pen.drawImage(image, 0, 0);
    const { data } = pen.getImageData(0, 0, width, height);
    const levels = new Uint8Array(width * height);
    for (let k = 0; k < levels.length; k++) levels[k] = data[4 * k];
    return Object.assign(new Greys(), { width, height, levels });
  }

  blurred(sigmaPx) {
    if (sigmaPx < 0.2) return this.levels;
    let values = Float32Array.from(this.levels);
    let spare = new Float32Array(values.length);
    // Two passes of a decaying average, there and back, are near enough to a Gaussian.
    const variance = sigmaPx ** 2 / 2;
    const keep = (1 + variance - Math.sqrt(1 + 2 * variance)) / variance;
    for (const [length, count] of [[this.width, this.height], [this.height, this.width]]) {
      for (let line = 0; line < count; line++) {
        const row = values.subarray(line * length, (line + 1) * length);
        smooth(row, keep);
        smooth(row, keep);
        for (let k = 0; k < length; k++) spare[k * count + line] = row[k];
      }
      [values, spare] = [spare, values];
    }
    return values;
  }

  // Draw `values` on a canvas, from `black` to `white`. `tint` has a 1 for each of blue, green and red.
  paint(canvas, values, black, white, gamma = 1, tint = 0x010101) {
    const shade = (_, k) => 0xff000000 + tint * Math.round(255 * (k / 1023) ** gamma);
    const shades = Uint32Array.from({ length: 1024 }, shade);
    const image = new ImageData(this.width, this.height);
    const [pixels, gain] = [new Uint32Array(image.data.buffer), 1023 / (white - black || 1)];
    for (let k = 0; k < pixels.length; k++) {
      pixels[k] = shades[Math.min(Math.max((values[k] - black) * gain, 0), 1023) | 0];
    }
    Object.assign(canvas, { width: this.width, height: this.height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }
}

function smooth(row, keep) {
  for (let k = 1; k < row.length; k++) row[k] += keep * (row[k - 1] - row[k]);
  for (let k = row.length - 2; k >= 0; k--) row[k] += keep * (row[k + 1] - row[k]);
}

// Return the middle of some values, and their spread about it.
export function levelAndSpread(values) {
  const step = Math.floor(values.length / 5000) | 1;
  const sample = Float32Array.from({ length: values.length / step }, (_, k) => values[k * step]).sort();
  const at = (share) => sample[Math.floor(share * sample.length)];
  return [at(0.5), (at(0.84) - at(0.16)) / 2];
}
