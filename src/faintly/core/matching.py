"""Pair found positions with labels that lie close by, in the same image or frame."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from faintly.model.arrays import BoolArray, FloatArray, IntArray


class Pairs(NamedTuple):
    found: IntArray
    label: IntArray
    distance_px: FloatArray

    def where(self, chosen: BoolArray) -> "Pairs":
        return Pairs(self.found[chosen], self.label[chosen], self.distance_px[chosen])

    def among(self, found: BoolArray, labels: BoolArray) -> "Pairs":
        """Keep the pairs between some rows of each side, and number those rows afresh."""
        kept = self.where(found[self.found] & labels[self.label])
        return Pairs(
            found.cumsum()[kept.found] - 1, labels.cumsum()[kept.label] - 1, kept.distance_px
        )


def pairs_within(
    found_xy: FloatArray,
    found_image: IntArray,
    label_xy: FloatArray,
    label_image: IntArray,
    within_px: float,
) -> Pairs:
    """List every found position and label that share an image and are within reach."""
    # Stacking the images further apart than the reach lets one search serve them all.
    found, labels = (
        KDTree(np.column_stack([xy, image * 2.0 * within_px]), balanced_tree=False)
        for xy, image in ((found_xy, found_image), (label_xy, label_image))
    )
    pairs = found.sparse_distance_matrix(labels, within_px, output_type="ndarray")
    return Pairs(pairs["i"], pairs["j"], pairs["v"])


def match_best_first(pairs: Pairs, scores: FloatArray) -> IntArray:
    """Return each found position's label, or -1. The best score chooses first, and takes the
    nearest label that is still free. Among equal scores, the closest pair goes first.
    """
    labels = np.full(len(scores), -1)
    rivals = np.bincount(pairs.found)[pairs.found] + np.bincount(pairs.label)[pairs.label] - 2
    labels[pairs.found[rivals == 0]] = pairs.label[rivals == 0]
    pairs = pairs.where(rivals > 0)
    order = np.lexsort((pairs.label, pairs.found, pairs.distance_px, -scores[pairs.found]))
    chosen, taken = dict[int, int](), set()
    for found, label in zip(pairs.found[order].tolist(), pairs.label[order].tolist(), strict=True):
        if found not in chosen and label not in taken:
            chosen[found] = label
            taken.add(label)
    labels[list(chosen)] = list(chosen.values())
    return labels
