"""Tell the views of the kind that a user wants from those of other kinds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faintly.cryo.classes.views import Views
from faintly.cryo.picking.auto.learning import (
    Batch,
    calibrated,
    views_of,
)
from faintly.cryo.picking.auto.marked import marked_matches
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.marks import BAD, GOOD, Marks
from faintly.model.picking import Appearance

_FEWEST_MARKS = 3
# Views that correlate this well, at their best angle, show one kind: where bad marks say which is
# unwanted, and where only the lack of examples does.
_ALIKE, _RELATED = 0.8, 0.5
_BY_CHANCE = 0.02  # that examples drawn at random would all miss a kind
_OUTVOTED = 5.0  # times as many bad marks as good ones, in number and in share


def with_kinds(batch: Batch, appearance: Appearance, marks: Sequence[Marks]) -> Appearance:
    """Turn against the views that bad marks show, or that the examples plainly avoid."""
    # Each micrograph favours some views, so only the marked ones say what clicks would hit.
    found = [each for each in marked_matches(batch, appearance, marks) if each.mark.any()]
    if not found:
        return appearance
    picked = np.concatenate([each.log_odds > appearance.cutoff_log_odds for each in found])
    view, mark = (
        np.concatenate([getattr(f, name) for f in found])[picked] for name in ("view", "mark")
    )
    view = np.flatnonzero(~appearance.unwanted)[view]
    good, bad, every = (
        np.bincount(view[rows], minlength=len(appearance.shares))
        for rows in (mark == GOOD, mark == BAD, slice(None))
    )
    if good.sum() < _FEWEST_MARKS:
        return appearance
    unwanted = _outvoted(_likeness(views_of(appearance)), good, bad, every)
    if not unwanted.any():
        return appearance
    unwanted |= appearance.unwanted
    return calibrated(batch, replace(appearance, unwanted=unwanted))[1]


def _outvoted(likeness: FloatArray, good: IntArray, bad: IntArray, every: IntArray) -> BoolArray:
    """Judge each view together with those that are like it."""
    alike = likeness > (_ALIKE if bad.any() else _RELATED)
    good_share, bad_share, share = (alike @ n / max(n.sum(), 1) for n in (good, bad, every))
    shunned = (alike @ bad >= _FEWEST_MARKS) & (bad_share > _OUTVOTED * good_share)
    avoided = (good_share < share / (2 * _OUTVOTED)) & ((1 - share) ** good.sum() < _BY_CHANCE)
    unwanted = shunned & (alike @ bad > _OUTVOTED * (alike @ good)) | avoided
    # Once the user is seen to choose among kinds, a kind that has no example is not wanted.
    return (unwanted | unwanted.any() & (alike @ good == 0)) & (good < good.max())


def _likeness(views: Views) -> FloatArray:
    """Return the correlation of each pair of views, at the angle where it is highest."""
    lengths = np.linalg.norm(views.coefficients, axis=1) + 1e-9
    products = (views.turned() @ views.coefficients.T).reshape(len(lengths), -1, len(lengths))
    return products.max(axis=1) / np.outer(lengths, lengths)
