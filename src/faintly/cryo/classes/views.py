"""The picker's few views of a particle, learnt from windows at unknown angles and shifts."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from faintly.cryo.classes.expectation import Rotations, expectation
from faintly.cryo.classes.harmonics import Basis, partners
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import radii, windows_at
from faintly.model.arrays import FloatArray, IntArray

VIEW = Basis(0.62, 8)
ANGLES_RAD = np.arange(24) * 2 * np.pi / 24
# Down and right, in diameters.
SHIFTS = (
    np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1), (-2, 0), (2, 0), (0, -2), (0, 2)]) / 20
)
_ROTATIONS = Rotations(VIEW.orders, len(ANGLES_RAD))
_MOST_VIEWS = 5
_WINDOWS_PER_VIEW = 20


@dataclass(frozen=True, eq=False)
class Views:
    """(k, n) `VIEW` coefficients of whitened views, and the share of the particles in each."""

    coefficients: FloatArray
    shares: FloatArray

    def turned(self) -> FloatArray:
        """Return every view at every angle, as (k * angles, n)."""
        return _ROTATIONS.of(self.coefficients)

    def log_priors(self) -> FloatArray:
        """Return the log prior of each view at one angle and shift."""
        return np.log(self.shares / (len(ANGLES_RAD) * len(SHIFTS)))


def shifted_coefficients(
    image: FloatArray, row: IntArray, column: IntArray, diameter_px: float
) -> FloatArray:
    """Return (windows, shifts, n) coefficients around the given pixels."""
    functions = shifted_functions(diameter_px)
    windows = windows_at(image, row, column, functions.shape[-1])
    return np.tensordot(windows, functions, ((1, 2), (2, 3)))


@lru_cache(maxsize=4)
def shifted_functions(diameter_px: float) -> FloatArray:
    """Return `VIEW`'s functions at every shift, as (shifts, n, size, size)."""
    functions, margin_px = VIEW.images(diameter_px), int(np.ceil(SHIFTS.max() * diameter_px))
    old = np.arange(functions.shape[-1])
    new = np.arange(-margin_px, len(old) + margin_px)
    moves = np.sinc(new[:, None] - old - diameter_px * SHIFTS[..., None, None]).astype(np.float32)
    return np.array([down @ functions @ right.T for down, right in moves])


def first_views(windows: FloatArray, fewest: int) -> Views:
    """Start from the round average, nudged towards windows of evenly spread ranks."""
    centred = windows[:, 0]
    count = int(np.clip(len(windows) // _WINDOWS_PER_VIEW, fewest, _MOST_VIEWS))
    average = centred.mean(axis=0) * (VIEW.orders == 0)
    chosen = centred[(np.arange(count) * len(windows)) // count + len(windows) // (4 * count)]
    return Views(average + 0.3 * (chosen - average), np.full(count, 1 / count))


def refine_views(views: Views, windows: FloatArray, weights: FloatArray, rounds: int) -> Views:
    """Run rounds of expectation-maximisation on (windows, shifts, n) coefficients."""
    for _ in range(rounds):
        offsets = views.log_priors() - (views.coefficients**2).sum(axis=1) / 2
        posterior = expectation(windows, views.turned(), offsets)
        counts = weights @ posterior.by_class + 1e-6
        means = posterior.aligned_sums(windows, weights, _ROTATIONS) / counts[:, None]
        views = Views(_denoised(means, counts), counts / counts.sum())
    return views


def recentred(views: Views) -> Views:
    """Move each view's outline to the middle, since alignment alone leaves the origin free."""
    drawn = VIEW.draw(views.coefficients, WORKING_DIAMETER_PX)
    middle = drawn.shape[-1] // 2
    moved = [
        ndimage.shift(
            view, middle - np.array(ndimage.center_of_mass(outline)), mode="grid-constant"
        )
        for view, outline in zip(drawn, outlines_of(drawn, WORKING_DIAMETER_PX), strict=True)
    ]
    return Views(VIEW.expand(np.array(moved), WORKING_DIAMETER_PX), views.shares)


def diameter_of(views: Views) -> float:
    """Return the diameter that suits the views, in units of the one that was assumed."""
    fine_px = 2 * WORKING_DIAMETER_PX
    outlines = outlines_of(VIEW.draw(views.coefficients, fine_px), fine_px)
    radius = radii(outlines.shape[-1]).ravel() / fine_px
    outward = np.argsort(radius, kind="stable")
    within = np.cumsum(outlines.reshape(len(outlines), -1)[:, outward], axis=1)
    reach = radius[outward][np.argmax(within > 0.9 * within[:, -1:], axis=1)]
    # Go by the long views, and leave room for the faint rim and the fringe around it.
    return 2.7 * float(np.quantile(reach, 0.7, weights=views.shares, method="inverted_cdf"))


def outlines_of(drawn: FloatArray, diameter_px: float) -> FloatArray:
    """Return 1 where a view is dense, fading to 0 in its surroundings."""
    smooth = ndimage.gaussian_filter(drawn, diameter_px / 25, axes=(1, 2))
    top = np.percentile(smooth, 97, axis=(1, 2), keepdims=True)
    dense = np.clip(smooth / np.maximum(top, 1e-6) * 4 - 0.8, 0, 1)
    # In a crowd, neighbours show up too, beyond a ring that is empty all the way round.
    ring = np.rint(radii(drawn.shape[-1])).astype(int)
    for view, outline in zip(smooth, dense, strict=True):
        filled = np.bincount(ring.ravel(), outline.ravel()) / np.bincount(ring.ravel())
        strongest = np.argmax(np.bincount(ring.ravel(), np.maximum(view, 0).ravel() ** 2))
        outline[ring > strongest + np.argmax(filled[strongest:] < 0.05)] = 0
    return dense + 1e-9


def relative_likelihoods(log_likelihoods: FloatArray) -> tuple[FloatArray, IntArray, FloatArray]:
    """Overwrite rows with likelihoods relative to their best. Also return its place and log."""
    best = log_likelihoods.argmax(axis=1)
    top = log_likelihoods[np.arange(len(best)), best]
    log_likelihoods -= top[:, None]
    np.maximum(log_likelihoods, np.float32(-30), out=log_likelihoods)  # subnormal numbers are slow
    return np.exp(log_likelihoods, out=log_likelihoods), best, top


def _denoised(means: FloatArray, counts: FloatArray) -> FloatArray:
    """Shrink each cosine and sine pair by the share of its power that noise accounts for."""
    power = (means**2 + means[:, partners(VIEW.orders)] ** 2) / 2
    return means * power / (power + 1 / counts[:, None])
