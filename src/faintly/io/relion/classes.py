"""2D classes as RELION lists them: each particle's class and pose, and a selection of averages."""

from collections.abc import Iterator, Mapping

import numpy as np

from faintly.io.relion import star
from faintly.io.relion.particles import posed_star_parts
from faintly.model.arrays import IntArray
from faintly.model.classes import Alignment, Classes


def classified_star_parts(
    blocks: Mapping[str, star.Block],
    name: str,
    alignment: Alignment,
    pixel_size_a: float | None,
    rows: IntArray | None,
) -> Iterator[str]:
    """Yield the text of a particle table's `rows`, or of all, with their classes and poses."""
    angles_deg = np.outer(alignment.psi_deg, [0, 0, 1]) + 0.0  # adding 0 turns -0 into 0
    more = {
        "rlnClassNumber": alignment.member_of + 1,
        "rlnMaxValueProbDistribution": alignment.probability,
    }
    return posed_star_parts(blocks, name, angles_deg, alignment.origin_px, pixel_size_a, more, rows)


def class_averages_text(classes: Classes, stack: str) -> str:
    """List the kept classes, as RELION's Subset selection does."""
    kept = np.flatnonzero(classes.kept & (classes.count > 0))
    columns = {
        "rlnReferenceImage": [f"{index + 1:06}@{stack}" for index in kept],
        "rlnClassDistribution": classes.count[kept] / classes.count.sum(),
        "rlnClassNumber": kept + 1,
    }
    if classes.pixel_size_a:
        resolution_a = classes.resolution_px[kept] * classes.pixel_size_a
        columns["rlnEstimatedResolution"] = np.nan_to_num(resolution_a, nan=999)  # RELION's none
    return star.star_text({"": columns})
