"""Find the scale to start from, when no diameter is given."""

import numpy as np

from faintly.cryo.picking.auto.learning import Batch, batch_of
from faintly.cryo.picking.auto.search import ROUND
from faintly.cryo.picking.auto.seeding import find_seed
from faintly.cryo.picking.auto.whitening import whiten
from faintly.cryo.picking.sample import Sample
from faintly.cryo.picking.shrink import prepare
from faintly.cryo.windows import cut_windows
from faintly.model.length import Length
from faintly.model.picking import Mask

_AREA_PX = 3e5
_MICROGRAPHS = 4
_RATIO, _SCALES = 1.7, 7
_SEEN_LOG_ODDS = -0.5
# The network decides if its centres' squared log odds, from that level, add up to this.
_CONVINCING = 8.0
_ROOM = 1.1  # the working diameter also holds the particle's fringe
_MOST_EXAMPLES = 20
_CROP_DIAMETERS = 3
_NEARLY_ALL = 0.8


def likeliest_diameter(sample: Sample) -> Length:
    """Return the size that the network sees most surely or, if it sees little, the scale at
    which an equal area gives most evidence of a round template.
    """
    few = sample.unmarked().held(_MICROGRAPHS)
    batches = {diameter: batch_of(few, diameter, _AREA_PX) for diameter in _series(sample, 0.6)}
    seen = {diameter: _seen(batch) for diameter, batch in batches.items()}
    surest = max(seen, key=lambda diameter: seen[diameter][0] * seen[diameter][1] ** 2)
    sureness, size = seen[surest][0], _ROOM * seen[surest][1]
    if sureness > _CONVINCING and sample.fits(surest.scaled(size)):
        return surest.scaled(size)

    def promise(diameter: Length) -> float:
        seed = find_seed(batches[diameter], Mask())
        return seed.excess - 2 * seed.error

    return max(batches, key=promise)


def _series(sample: Sample, room: float) -> list[Length]:
    """Return diameters in a geometric series, largest first, that fit at `room` times the size."""
    side = sample.shortest_side()
    series = [side.scaled(1 / (4 * _RATIO**index)) for index in range(_SCALES)]
    return [series[0], *(d for d in series[1:] if sample.fits(d.scaled(room)))]


def _seen(batch: Batch) -> tuple[float, float]:
    """Return how surely the network sees particles, and their size over the assumed one."""
    weights, log_sizes = [], []
    for each in (survey.segmentation for survey in batch.surveys):
        centres = each.centres(_SEEN_LOG_ODDS)
        weights.append((centres.score - _SEEN_LOG_ODDS) ** 2)
        log_sizes.append(each.at(each.maps["log_size"], centres.x, centres.y))
    total = float(np.concatenate(weights).sum())
    return total, float(np.exp(np.concatenate(weights) @ np.concatenate(log_sizes) / (total or 1)))


def examples_diameter(sample: Sample) -> Length:
    """Return the smallest scale whose window holds nearly all of the examples' round average."""
    marked = [(m, own.good) for m, own in zip(sample.members, sample.marks, strict=True)]
    examples = [(member, point) for member, good in marked for point in good][:_MOST_EXAMPLES]

    def power(diameter: Length) -> float:
        profiles = []
        for member, point in examples:
            diameter_px = diameter.middle_px(member.pixel_size_a)
            reach_px = max(round(_CROP_DIAMETERS * diameter_px), 32)
            left, top = np.maximum(point - reach_px, 0).astype(int)
            crop = member.read().pixels[top : top + 2 * reach_px, left : left + 2 * reach_px]
            small = prepare(crop, diameter_px=diameter_px, bright=sample.bright)
            white = whiten(small.image.pixels, small.blank, small.diameter_px).pixels
            x, y = small.image.to_small(point - (left, top))[:, None]
            size = ROUND.images(small.diameter_px).shape[-1]
            profiles.append(ROUND.expand(cut_windows(white, x, y, size)[0], small.diameter_px))
        return float(
            np.sum(np.mean(profiles, axis=0) ** 2 - np.var(profiles, axis=0) / len(profiles))
        )

    powers = {diameter: power(diameter) for diameter in _series(sample, 1.0)}
    enough = min(_NEARLY_ALL * max(powers.values()), max(powers.values()))
    return [diameter for diameter, each in powers.items() if each >= enough][-1]
