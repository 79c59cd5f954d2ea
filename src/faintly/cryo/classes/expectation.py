"""The expectation step that the picker's views and the 2D classes share.

It weighs every class, angle and shift by its likelihood. Taking only the best of each would
align the noise, and so invent detail.
"""

from dataclasses import dataclass

import numpy as np

from faintly.cryo.classes.harmonics import partners
from faintly.model.arrays import FloatArray, IntArray

# A shift this far below a window's best, in log likelihood, is left out: it holds under 1e-4.
_NEGLIGIBLE = 10.0
_LEAST_EXPONENT = np.float32(-30)  # subnormal numbers are slow


class Rotations:
    """Evenly spaced turns, from x towards y, of coefficients with the given angular orders."""

    def __init__(self, orders: IntArray, count: int) -> None:
        self.angles_rad = np.arange(count) * 2 * np.pi / count
        phase = np.outer(self.angles_rad, orders)
        self._cos, self._sin = np.cos(phase).astype(np.float32), np.sin(phase).astype(np.float32)
        self._partner = partners(orders)

    def of(self, classes: FloatArray) -> FloatArray:
        """Return (k, n) classes at every angle, as (k * angles, n)."""
        each = classes.astype(np.float32)[:, None]
        turned = each * self._cos - each[..., self._partner] * self._sin
        return turned.reshape(-1, turned.shape[-1])

    def undone(self, turned: FloatArray) -> FloatArray:
        """Turn (k * angles, n) rows back, each by its own angle, and sum them into (k, n)."""
        turned = turned.reshape(-1, *self._cos.shape)
        cos, sin = (np.einsum("kan,an->kn", turned, part) for part in (self._cos, self._sin))
        return cos - sin[:, self._partner]

    def products(self, windows: FloatArray, classes: FloatArray) -> FloatArray:
        """Multiply (windows, shifts, n) by one class each, giving (windows, shifts, angles)."""
        along, across = (
            (windows * part[:, None]).reshape(-1, windows.shape[-1])
            for part in (classes, classes[:, self._partner])
        )
        return (along @ self._cos.T - across @ self._sin.T).reshape(*windows.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class Posterior:
    """How likely each window is to show each class, at each angle and shift.

    Only the pairs of `window` and `shift` that matter have a row of `belief` (pairs, k * angles).
    `by_class` (windows, k) sums it. `log_ratio` is each window's likelihood over that of noise.
    """

    window: IntArray
    shift: IntArray
    belief: FloatArray
    by_class: FloatArray
    best_shift: IntArray
    log_ratio: FloatArray

    def aligned_sums(
        self, windows: FloatArray, weights: FloatArray, rotations: Rotations
    ) -> FloatArray:
        """Return each class's (k, n) weighted sum of the windows, turned into its frame."""
        rows = windows[self.window, self.shift] * weights[self.window, None].astype(np.float32)
        return rotations.undone(self.belief.T @ rows)


def expectation(
    windows: FloatArray,
    turned: FloatArray,
    class_offsets: FloatArray,
    shift_offsets: FloatArray | float = 0.0,
) -> Posterior:
    """Compare (windows, shifts, n) coefficients in white noise with (k * angles, n) classes.

    `class_offsets`, (k,) or (windows, k), are the log priors less half the classes' power, and
    `shift_offsets`, (windows, shifts), the log priors of the shifts.
    """
    count, shifts, terms = windows.shape
    classes = class_offsets.shape[-1]
    fit = (windows.reshape(-1, terms) @ turned.T).reshape(count, shifts, -1)
    fit += np.repeat(class_offsets.astype(np.float32), len(turned) // classes, -1)[..., None, :]
    best = fit.max(axis=2)
    tops = best + shift_offsets
    top = tops.max(axis=1)
    window, shift = np.nonzero(tops >= top[:, None] - _NEGLIGIBLE)
    belief = fit[window, shift]
    belief -= (best - tops + top[:, None])[window, shift, None].astype(np.float32)
    np.exp(np.maximum(belief, _LEAST_EXPONENT, out=belief), out=belief)
    by_pair = np.einsum("pka->pk", belief.reshape(len(belief), classes, -1))
    by_class = np.add.reduceat(by_pair, np.searchsorted(window, np.arange(count)))
    total = by_class.sum(axis=1, keepdims=True)
    belief /= total[window]
    log_ratio = top + np.log(total[:, 0])
    return Posterior(window, shift, belief, by_class / total, tops.argmax(axis=1), log_ratio)
