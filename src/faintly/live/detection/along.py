"""Find the objects along lines: make each line's kymograph, and let the network read it."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from faintly.core.threads import Map
from faintly.live.axons.lines import quick_tree, tangents
from faintly.live.detection.kymograph import Kymograph, find_in_kymograph
from faintly.live.filters import FWHM_PER_SIGMA, bilinear
from faintly.live.linking.nodes import LOOSE, NODE, places, space_time
from faintly.live.records import concatenated
from faintly.live.screening import Screened
from faintly.live.window import each_frame, even_spans
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

Sampler = Callable[[range], list[Kymograph]]

_MOST_ROWS, _MARGIN_ROWS = 320, 32
_FILTER_WIDTHS = 1.1  # across a line; a little wide, as no line is exact
# Where there is little to read, each object counts for more, and it is read in more views.
_VIEWED_PIXELS = 600_000


def find_along(
    sample: Sampler, stretch: IntArray, choose_zoom: Callable[[list[Kymograph]], float], run: Map
) -> tuple[AnyArray, float]:
    """Return the nodes of every kymograph in its own terms, and the zoom.

    A long movie is read in overlapping parts, of which none crosses a stop in the recording.
    """
    found, zoom = [np.zeros(0, NODE)], 0.0
    for first, last in pairwise(np.flatnonzero(np.diff(stretch, prepend=-1, append=-1)).tolist()):
        for start, stop in np.add(first, even_spans(last - first, _MOST_ROWS)):
            rows = range(max(start - _MARGIN_ROWS, first), min(stop + _MARGIN_ROWS, last))
            kymographs = sample(rows)
            zoom = zoom or choose_zoom(kymographs)
            pixels = len(stretch) * zoom * sum(light.shape[1] for light, _ in kymographs)
            views = max(n for n in (1, 2, 4) if n == 1 or n * pixels <= _VIEWED_PIXELS)
            read = partial(find_in_kymograph, zoom=zoom, views=views)
            for line, nodes in enumerate(run(read, *zip(*kymographs, strict=True))):
                nodes["frame"] += rows.start
                nodes["line"], nodes["tracklet"], nodes["heading"] = line, LOOSE, 1
                found.append(nodes.compress((nodes["frame"] >= start) & (nodes["frame"] < stop)))
    return concatenated(found), zoom


class Lanes:
    """Lines of x, y points in the drift-corrected field, and the kymographs along them."""

    def __init__(self, lines: list[FloatArray], width_px: float) -> None:
        self.width_px = width_px
        self._starts = np.cumsum([0, *map(len, lines)])
        self._points = np.concatenate(lines) @ [1, 1j]
        self._headings = np.concatenate([tangents(line) for line in lines]) @ [1, 1j]
        sigma, own = _FILTER_WIDTHS * width_px / FWHM_PER_SIGMA, width_px / FWHM_PER_SIGMA
        reach = round(2.3 * sigma)
        across = np.arange(-reach, reach + 1)
        weights = np.exp(-0.5 * (across / sigma) ** 2)
        self._filters = (
            np.array([weights, weights * across * np.sqrt(2) / sigma]) / weights.sum()
        ).astype(np.float32)
        self._taps = (self._points + 1j * self._headings * across[:, None]).astype(np.complex64)
        # For Gaussian profiles, tilt over light grows in line with the offset.
        self.px_per_lean = (sigma**2 + own**2) / (np.sqrt(2) * sigma)
        self._peak_per_light = np.hypot(sigma, own) / own

    def kymographs(
        self, frames: Screened, drift_px: FloatArray, rows: range, run: Map
    ) -> list[Kymograph]:
        """Return each lane's (time, place) light and tilt in some frames, with NaN where unseen."""
        both = np.full((2, len(rows), len(self._points)), np.nan, np.float32)
        height, width = frames.shape[1:]

        @lru_cache(maxsize=2)
        def seen(shift: complex) -> BoolArray:
            place = np.rint(self._points + shift)
            x, y = place.real.astype(int), place.imag.astype(int)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            return inside & ~frames.excluded.take(y * width + x, mode="clip")

        def sample(frame: int, image: AnyArray) -> None:
            if not frames.left_out[frame]:
                shift = complex(*drift_px[frame])
                values = self._filters @ bilinear(image, self._taps, shift)
                np.copyto(both[:, frame - rows.start], values, where=seen(shift))

        each_frame(sample, frames, rows, run)
        return [
            (both[0, :, start:stop], both[1, :, start:stop])
            for start, stop in pairwise(self._starts)
        ]

    def in_field(self, nodes: AnyArray) -> AnyArray:
        """Move nodes from their kymographs to the field, and keep one where lanes see the same."""
        last = np.diff(self._starts)[nodes["line"]] - 2
        whole = np.minimum(nodes["x"].astype(int), last)
        at, lean = self._starts[nodes["line"]] + whole, nodes["y"].clip(-2.6, 2.6)
        heading = self._headings[at]
        place = self._points[at] + heading * (nodes["x"] - whole + 1j * lean * self.px_per_lean)
        nodes["x"], nodes["y"], nodes["heading"] = place.real, place.imag, heading
        nodes["aside_error"] *= self.px_per_lean
        nodes["height"] *= np.exp(lean.clip(-1.5, 1.5) ** 2 / 2)
        nodes["brightness"], nodes["width"] = nodes["height"] * self._peak_per_light, self.width_px
        return nodes.compress(~self._seen_better_elsewhere(nodes, lean * self.px_per_lean))

    def _seen_better_elsewhere(self, nodes: AnyArray, aside_px: FloatArray) -> BoolArray:
        place, width, worse = places(nodes), self.width_px, np.zeros(len(nodes), bool)
        far = np.flatnonzero(np.abs(aside_px) > 0.4 * width)
        lanes = quick_tree(np.column_stack([self._points.real, self._points.imag]))
        nearest_px = lanes.query(np.column_stack([place.real, place.imag])[far])[0]
        worse[far] = nearest_px < np.abs(aside_px[far]) - 0.1 * width
        left = np.flatnonzero(~worse)
        reach = max(2.5 * width, 0.5 * np.median(nodes["length"])) if len(left) else 0
        tree = quick_tree(space_time(place[left], nodes["frame"][left]))
        pairs = left[tree.query_pairs(reach, output_type="ndarray")]
        pairs = pairs[np.diff(nodes["line"][pairs])[:, 0] != 0]
        one, two = np.concatenate([pairs, pairs[:, ::-1]]).T
        apart = (place[two] - place[one]) * nodes["heading"][one].conj()
        abreast = np.abs(apart.real) < 0.3 * (nodes["length"][one] + nodes["length"][two])
        # A long lane has seen more of what comes and goes.
        merit = nodes["odds"].clip(max=3) - 4 * (aside_px / width) ** 2
        merit += 0.5 * np.log(np.diff(self._starts))[nodes["line"]]
        same = (np.abs(apart.imag) < 0.8 * width) & (merit[one] < merit[two])
        flank = (nodes["height"][one] < 0.6 * nodes["height"][two]) & (
            aside_px[one] * np.sign(apart.imag) > 0.15 * width
        )
        worse[one[abreast & (same | flank)]] = True
        return worse
