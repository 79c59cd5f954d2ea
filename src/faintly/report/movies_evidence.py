"""One movie in a report: its kymograph, its tracks, and one frame split in two."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from faintly.model.arrays import FloatArray
from faintly.model.transport import Transport
from faintly.model.words import counted
from faintly.report import page as p
from faintly.report import pictures
from faintly.report.kymograph import GREEN, MAGENTA, stretches

_MOST_TRACKS, _MOST_STEPS = 1000, 30
_STILL_PX = 4
_UNMEASURED = "#8d979c"
_KEY = Markup('<span class="key" style="--colour:{}">{}</span>')
# The page runs no script, so it is the focus that gives the picture its own size.
_ENLARGING = Markup(
    "<style>.wide{{overflow:auto}} .wide img{{display:block;max-width:100%;cursor:zoom-in}}"
    " .wide:focus img{{max-width:none;cursor:auto}}</style>"
    '<div class="wide" tabindex="0"><img src="{}" alt="kymograph"></div>'
)


@dataclass(frozen=True, eq=False)
class Shown:
    """One movie that is pictured. `spots` are those of `frame`, which `pictures` show split."""

    name: str
    why: str
    frame: int
    pictures: Mapping[str, FloatArray]
    spots: pd.DataFrame
    estimates: Mapping[str, Any]
    result: Transport | None
    kymograph: bytes | None
    kymograph_files: dict[str, str]


def evidence(shown: Shown) -> Markup:
    return p.join(map(p.card, (_kymograph(shown), _tracks(shown), _split(shown))))


def _kymograph(shown: Shown) -> Markup:
    if shown.kymograph is None:
        return p.NOTHING
    files = Markup(" · ").join(p.link(f, f"axon {a}") for a, f in shown.kymograph_files.items())
    title = "Kymograph" + " of the busiest axon" * (len(shown.kymograph_files) > 1)
    picture = _ENLARGING.format(Markup(pictures.data_uri(shown.kymograph)))
    return p.titled(title, picture, "Click it for its full size. In the run's folder: " + files)


def _split(shown: Shown) -> Markup:
    if not shown.pictures:
        return p.NOTHING
    raw, background, foreground = (shown.pictures[k] for k in ("raw", "background", "foreground"))
    size, (low, high) = raw.shape[::-1], pictures.display_range(raw)
    x, y = (shown.spots[axis].to_numpy() for axis in "xy")
    strip = size[0] > 5 * size[1]
    spots = pictures.rings(x, y, max(size) / (150 if strip else 80), "kept")
    foreground = pictures.smoothed(foreground)
    moving = pictures.greys(foreground, *pictures.display_range(foreground, 0.5))
    panels = {
        f"Raw, with {counted(len(x), 'spot')}": (_photo(raw, low, high), spots),
        "Background": (_photo(background, low, high), ""),
        "Foreground": (pictures.photo(moving), ""),
    }
    drawn = (
        Markup("<div>{}</div>").format(p.titled(title, pictures.overlay([uri], size, marks)))
        for title, (uri, marks) in panels.items()
    )
    estimates = ", ".join(_estimate(*pair) for pair in shown.estimates.items() if pair[1])
    caption = f"{shown.name}, frame {shown.frame}. Estimated: {estimates}."
    return p.columns(drawn, kind="strips" if strip else "columns") + p.remark(caption)


def _estimate(name: str, value: float) -> str:
    label = name.removesuffix("_px")
    return f"{label.replace('_', ' ')} {p.number(value)}{' px' * (label != name)}"


def _photo(pixels: FloatArray, black: float, white: float) -> str:
    """Lift the dim objects, which a linear scale loses beside the bright ones."""
    lifted = (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)
    return pictures.photo(lifted[pictures.greys(pixels, black, white)])


def _tracks(shown: Shown) -> Markup:
    """Draw the tracks over the movie's average. A kymograph's are all in its own picture."""
    if shown.result is None or shown.result.positions.empty:
        return p.NOTHING
    if shown.kymograph and not shown.pictures:
        return p.NOTHING
    rows, measured = shown.result.positions, set(shown.result.tracks["track"])
    points, bridged = (
        rows[["x_corrected", "y_corrected"]].to_numpy(float),
        rows["bridged"].to_numpy(),
    )
    channels = dict(zip(dict.fromkeys(rows.get("channel", ())), (GREEN, MAGENTA), strict=False))
    by_track = sorted(rows.groupby("track").indices.items(), key=lambda pair: -len(pair[1]))
    paths = []
    for index, (track, own) in enumerate(by_track[:_MOST_TRACKS]):
        colour = pictures.TRACK_COLOURS[index % len(pictures.TRACK_COLOURS)]
        colour = channels.get(rows["channel"].iloc[own[0]], colour) if channels else colour
        paths.append(_path(points[own], bridged[own], colour if track in measured else _UNMEASURED))
    layers, size = [], tuple(points.max(axis=0) + 20)
    if (mean := shown.pictures.get("mean_image")) is not None:
        low, high = pictures.display_range(mean)
        layers, size = [_photo(mean, low, 2 * high - low)], mean.shape[::-1]
    keys = {colour: f"channel {name}" for name, colour in channels.items()}
    keys |= {_UNMEASURED: "on no axon, and not measured"} if len(measured) < len(by_track) else {}
    caption = p.join(_KEY.format(*key) for key in keys.items())
    caption += "Over the movie's average." if layers else f"{shown.name}."
    share = shown.result.movie["bridged_fraction"].mean()
    caption += f" Dashed: bridged, {share:.1%} of this movie's positions." * bool(share > 0)
    return p.titled("Tracks", pictures.overlay(layers, size, *paths), caption)


def _path(line: FloatArray, bridged: FloatArray, colour: str) -> str:
    """Draw one track, dashed where it is bridged. One that goes nowhere is a dot."""
    still, step = np.ptp(line, axis=0).max() < _STILL_PX, len(line) // _MOST_STEPS + 1
    looks = {False: "", True: ""}
    for dashed, rows in stretches(bridged * (not still)):
        corners = np.vstack([line[rows][::step], line[rows][-1]]).tolist()
        looks[dashed] += f"M{'L'.join(f'{x:.1f} {y:.1f}' for x, y in corners)}h0"
    return "".join(
        f'<path style="--colour:{colour}{";stroke-dasharray:2 5" * dashed}" '
        f'class="{"still" if still else "moving"}" d="{steps}"/>'
        for dashed, steps in looks.items()
        if steps
    )
