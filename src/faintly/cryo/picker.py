"""Pick one micrograph with a model."""

import numpy as np

from faintly.core.peaks import find_peaks
from faintly.cryo.dog import FILTER_SCALE, doglfc_map
from faintly.cryo.shrink import prepare
from faintly.model.micrograph import Micrograph
from faintly.model.picking import Candidates, PickModel, PickSettings, Reason


def pick_micrograph(micrograph: Micrograph, model: PickModel, settings: PickSettings) -> Candidates:
    low_px, high_px = model.diameter.to_px(micrograph.pixel_size_a, "A")
    diameter_px = (low_px + high_px) / 2
    prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=model.bright)
    image = prepared.image
    scale = (settings.filter_scale or FILTER_SCALE) / 2 / image.step_px
    response = doglfc_map(image.pixels, radii_px=(low_px * scale, high_px * scale))
    overlap = 0.2 if settings.overlap is None else settings.overlap
    peaks = find_peaks(
        response, threshold=0, min_distance_px=(1 - overlap) * low_px / image.step_px
    )
    threshold = model.threshold if settings.threshold is None else settings.threshold
    reason = np.where(peaks.score < threshold, Reason.LOW_SCORE, Reason.KEPT).astype(np.uint8)
    x, y = image.to_full(peaks.x), image.to_full(peaks.y)
    return Candidates(x, y, peaks.score, reason, diameter_px, image, prepared.blank)
