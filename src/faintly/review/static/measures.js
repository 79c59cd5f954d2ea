// The measures of a movie, an axon and a track, as the run's tables give them.

import { $, counted, element, grouped, percent, say } from "./dom.js";

const figure = (value) => (value >= 1000 ? grouped(Math.round(value)) : value.toPrecision(3));
const speeds = (way) => ({ [`${way}speed_um_s`]: "µm/s", [`${way}speed_px_frame`]: "px/frame" });
// Each is a label, its columns with their units (the calibrated first), and how to write it.
const MEASURES = [
  ["Tracks", { tracks: "" }, grouped],
  ["Motile", { motile_fraction: "" }, percent],
  ["Speed", speeds("")],
  ["Anterograde", speeds("anterograde_")],
  ["Retrograde", speeds("retrograde_")],
  ["Flux", { flux_per_min: "/min", flux_per_frame: "/frame" }],
  ["Density", { density_per_100um: "/100 µm", density_per_100px: "/100 px" }],
  ["Axon length", { axon_length_um: "µm", axon_length_px: "px" }],
  ["Bridged", { bridged_fraction: "" }, percent],
  ["Together", { cotransport_fraction: "" }, percent],
  ["…by chance", { cotransport_chance: "" }, percent],
];

// Fill a table from one record for each channel. A measure that none has is left out.
export function tabulate(table, records, channels) {
  const rows = MEASURES.flatMap(([label, units, write = figure]) => {
    const column = Object.keys(units).find((name) => records.some((record) => Number.isFinite(record[name])));
    if (!column) return [];
    const cells = records.map((record) => element("td", {}, record[column] === null ? "–" : write(record[column])));
    const row = element("tr", {}, element("th", {}, label), ...cells, element("td", { className: "soft" }, units[column]));
    row.dataset.column = column;
    return row;
  });
  const heads = channels.map((name, k) => element("td", { className: `channel-${k}` }, name));
  table.replaceChildren(...(records.length > 1 ? [element("tr", {}, element("th"), ...heads)] : []), ...rows);
}

export function speed({ speed_um_s, speed_px_frame }) {
  return Number.isFinite(speed_um_s) ? `${figure(speed_um_s)} µm/s` : Number.isFinite(speed_px_frame) ? `${figure(speed_px_frame)} px/frame` : "–";
}

// Say where the tracks are that no axon accounts for, as they are why the counts change with the axons.
export function explainCounts(movie) {
  const tracks = movie?.tracks ?? [];
  const [astray, unmeasured] = [tracks.filter((one) => one.measures && one.axon.every((place) => place < 0)), tracks.filter((one) => !one.measures)];
  say("astray", astray.length && `${counted(astray.length, "track")} on no axon: counted in Tracks, Motile and the speeds, but not in flux or density.`);
  say("unmeasured", unmeasured.length && `${counted(unmeasured.length, "grey track")} not measured: off the drawn lines, or on no axon and fleeting or faint.`);
  say("unmatched", movie?.unmatched && `${counted(movie.unmatched, "earlier correction")} found no track or axon here.`);
  $("blinded").hidden = !movie?.blind;
}
