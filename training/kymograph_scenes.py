"""Random kymographs with their truth: many kinds of object, motion, background and noise.

Lengths are in pixels and times in rows. Brightness is in units of the background's noise.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from faintly.core.jit import kernel

FWHM_PER_SIGMA = 2.355
FASTEST_PX_ROW = 15


class Scene(NamedTuple):
    """Three (rows, columns) images, then the truth as (objects, rows) arrays."""

    light: np.ndarray
    tilt: np.ndarray
    valid: np.ndarray
    x: np.ndarray
    visible: np.ndarray
    length: np.ndarray
    height: np.ndarray
    lean: np.ndarray  # the ratio of tilt to light, which grows with the distance from the line


class Dice:
    """Short names for the draws that a scene is made of."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.between = self.rng.uniform
        self.mess = 1.0

    def chance(self, probability, shape=None):
        return self.rng.random(shape) < probability

    def spoils(self, probability):
        """Draw whether a nuisance is there. Some scenes have few, as clean recordings do."""
        return self.chance(probability * self.mess)

    def scale(self, low, high, shape=None):
        return low * (high / low) ** self.rng.random(shape)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def wander(self, memory, *shape, smooth=False):
        """Return series of unit spread along the last axis, which forget over `memory` steps."""
        keep = np.exp(-1 / memory)
        state = keep * self.normal(*shape[:-1], 1)
        series = signal.lfilter([np.sqrt(1 - keep**2)], [1, -keep], self.normal(*shape), zi=state)[
            0
        ]
        return ndimage.gaussian_filter1d(series, min(memory / 3, 12)) if smooth else series


def scene(dice, rows, columns):
    dice.mess = 0.15 if dice.chance(0.33) else 1.0
    blur = dice.scale(0.9, 2.2) if dice.chance(0.8) else dice.scale(0.5, 4)
    long = dice.chance(0.5)
    blur *= dice.between(0.7, 1) if long else 1
    typical = dice.scale(4, 24) if long else dice.between(0, 2.5) * blur
    size = np.hypot(FWHM_PER_SIGMA * blur, typical)
    crowding = dice.scale(0.07, 0.5) if dice.chance(0.7) else dice.between(0.4, 0.9)
    per_px = crowding / size * dice.chance(0.93)
    x, moves = _traffic(dice, rows, columns, per_px, size)
    count = len(x)
    velocity = np.gradient(x, axis=1)

    rod = typical * np.exp(dice.normal(count, 1) * dice.between(0.1, 0.25 + 0.35 * dice.mess))
    rod *= np.where(dice.chance(0.35 * dice.spoils(0.7), (count, 1)), 0.25, 1)
    darts = abs(velocity).max(axis=1, keepdims=True) > 5
    rod = np.where(darts & dice.chance(0.5), np.minimum(rod, 3 * blur), rod)
    restless = long and dice.spoils(
        0.6
    )  # as mitochondria are, which fold, stretch and put out tips
    swollen = ~moves & dice.chance(0.25 * dice.spoils(0.6), (count, 1))
    # Out of focus, or clumped.
    sigma = blur * np.exp(dice.normal(count, 1) * dice.between(0, 0.2))
    sigma *= np.where(swollen, dice.between(1, 2.2, (count, 1)), 1)
    if dice.spoils(0.7):
        stretch = dice.between(0, 0.5) * np.tanh(ndimage.uniform_filter1d(abs(velocity), 5))
        rod = rod * np.exp(dice.scale(0.02, 0.25) * dice.wander(dice.scale(3, 40), count, rows))
        rod *= 1 + stretch
    if restless:
        # Each end moves by itself, so the middle moves with it.
        tips = dice.wander(dice.scale(1, 12), 2, count, rows) * rod * dice.between(0.03, 0.16)
        x, rod = x + (tips[0] - tips[1]) / 2, np.maximum(rod + tips[0] + tips[1], 0.3 * rod)
    rod = np.minimum(rod, 60) + abs(velocity) * dice.between(0, 1) * dice.chance(0.5) + 0.1
    length = _imaged_length(rod, sigma)

    level = dice.scale(1.6, 12) if dice.chance(0.65) else dice.scale(8, 130)
    if dice.mess < 1 and dice.chance(0.7):
        level = dice.scale(1.4, 12 if long else 7)
    height = level * np.exp(dice.normal(count, 1) * dice.between(0.15, 1.0))
    height *= np.where(moves, 1, dice.scale(0.7, 4) ** dice.mess) * np.where(swollen, 2, 1)
    lean = dice.normal(count, 1) * dice.scale(0.08, 0.9) + np.zeros(rows)
    if dice.chance(0.6):
        lean += dice.scale(0.05, 0.5) * dice.wander(dice.scale(10, 80), count, rows) * moves
    off_line = dice.scale(0.02, 0.5) * dice.wander(dice.scale(15, 100), columns, smooth=True)
    at = x.clip(0, columns - 1).astype(int)
    lean = (lean + off_line[at]).clip(-2.6, 2.6)
    lighting = np.exp(dice.scale(0.01, 0.5) * dice.wander(dice.scale(8, 60), columns, smooth=True))
    if dice.chance(0.1):  # the line leaves the axon for a moment
        dip = (np.arange(columns) - dice.between(0, columns)) / dice.scale(1.5, 10)
        lighting *= 1 - dice.between(0.3, 0.9) * np.exp(-(dip**2))
    bleaching = np.exp(-np.arange(rows) / rows * dice.scale(0.01, 1.5))[:: dice.rng.choice([-1, 1])]
    life = _lives(dice, count, rows)
    height = height * life * np.exp(-(lean**2) / 2) * bleaching
    if dice.spoils(0.6):
        height *= np.exp(dice.scale(0.05, 0.5) * dice.wander(dice.scale(8, 60), count, rows))
    flicker = np.exp(
        dice.scale(0.01, 0.3) * dice.mess * dice.wander(dice.scale(0.3, 3), count, rows)
    )
    if dice.spoils(0.2):
        blinks = dice.wander(dice.scale(0.3, 3), count, rows)
        dark = blinks < dice.between(-2.5, -0.2, (count, 1))
        flicker = np.exp(dice.between(0.1, 0.6) * blinks) * np.where(dark, dice.between(0, 0.3), 1)

    beading = (
        dice.between(0, 0.7) * dice.between(0.2, 1, count) * dice.spoils(0.75) + 0.2 * restless
    )
    memory = dice.scale(4, 60) if restless else dice.scale(15, 300)
    beads = np.moveaxis(dice.wander(memory, 6, count, rows), 0, -1)
    image = np.zeros((2, rows, columns), np.float32)
    _draw(image, x, rod, sigma[:, 0], height * flicker, lean, beads * beading[:, None, None])
    image *= lighting
    if dice.spoils(0.75):  # a lens's blur has wings
        wings = ndimage.gaussian_filter1d(image, blur * dice.between(1.2, 3), truncate=3)
        share = dice.between(0, 0.45)
        image += share * (wings - 0.6 * image)
    if dice.chance(0.5):
        halo = ndimage.uniform_filter1d(image[0], int(blur * dice.between(4, 10)) * 2 + 1)
        image[0] += dice.between(0, 0.6) * ndimage.uniform_filter1d(halo, int(3 * blur) * 2 + 1)
    glow = _glow(dice, rows, columns, level, blur) * bleaching[:, None]
    image[0] += glow
    image[1] += glow * off_line * dice.between(0, 1)
    height = height * lighting[at]
    light, tilt, shown, noise = _record(dice, image, blur, level, height, glow.mean(0)[at])
    valid = _valid(dice, rows, columns)
    plain = height * np.sqrt(length / 2.5) > 1.0 * noise
    visible = plain & (life > 0.25) & (x > -0.5) & (x < columns - 0.5) & (shown > 0)
    visible &= valid[np.arange(rows), at]
    return Scene(light, tilt * dice.chance(0.6), valid, x, visible, length, shown, lean)


def _traffic(dice, rows, columns, per_px, size):
    """Return the places of objects that stand, sway, diffuse, run, pause and turn."""
    speed = dice.scale(0.2, 4.5) if dice.chance(0.88) else dice.scale(4, 12)
    motile = dice.between(0.1, 0.9) * dice.chance(0.92)
    margin = min(0.4 * max(speed, 1.5) * rows, 2 * columns)
    movers = dice.rng.poisson(per_px * motile * (columns + 2 * margin))
    places = np.sort(
        dice.between(-3, columns + 3, dice.rng.poisson(per_px * (1 - motile) * columns))
    )
    # Two that stand on one spot throughout cannot be told from one.
    places = places[np.diff(places, prepend=-99) > size * dice.between(0.3 + 0.4 * dice.mess, 1.2)]
    velocity = np.zeros((movers + len(places), rows))
    stretch = dice.chance(1 / dice.scale(6, 80), (movers, rows)).cumsum(axis=1) % 32
    lazy = dice.between(0, 0.55) * dice.between(0.2, 1.7, (movers, 1))
    turns = dice.chance(dice.scale(0.02, 0.35), (movers, 32)).cumsum(axis=1)
    turns += dice.chance(dice.between(0.05, 0.95), (movers, 1))
    runs = (-1) ** turns * np.exp(dice.normal(movers, 32) * dice.scale(0.04, 0.5))
    runs *= speed * np.exp(dice.normal(movers, 1) * dice.scale(0.12, 0.8))
    if dice.chance(0.25):  # a few dart through slow traffic
        darts = dice.chance(0.3, (movers, 1)) & dice.chance(dice.between(0.4, 1), (movers, 32))
        runs *= np.where(darts, dice.between(3, 12) / speed, 1)
    velocity[:movers] = np.take_along_axis(runs * ~dice.chance(lazy, (movers, 32)), stretch, 1)
    moves = np.arange(len(velocity))[:, None] < movers
    if dice.spoils(0.8):
        velocity *= 1 + dice.scale(0.05, 0.45) * dice.wander(dice.scale(1, 12), *velocity.shape)
        velocity = ndimage.gaussian_filter1d(velocity, dice.scale(0.3, 3))
    if dice.spoils(0.3):  # jerky steps
        velocity += (
            dice.normal(*velocity.shape)
            * dice.between(0, 0.35)
            * (abs(velocity) + speed / 2)
            * moves
        )
    x = velocity.clip(-FASTEST_PX_ROW, FASTEST_PX_ROW).cumsum(axis=1)
    x += np.r_[dice.between(-margin, columns + margin, movers), places][:, None] - x[:, [rows // 2]]
    if dice.spoils(0.8):
        sway = dice.wander(dice.scale(5, 80), *x.shape, smooth=dice.chance(0.6))
        x += sway * size * dice.scale(0.02, 0.35) * dice.scale(0.1, 1.5, (len(x), 1))
    if dice.chance(0.15):
        x += dice.between(0, 1.5) * dice.wander(dice.scale(15, 100), rows, smooth=True)
    x += dice.normal(*x.shape) * dice.scale(0.02, 0.35)
    near = ((x > -size) & (x < columns + size)).any(axis=1)
    return x[near], moves[near]


def _lives(dice, count, rows):
    """Return how much of each object shows, as some come into focus and others leave it."""
    rate = dice.scale(0.1, 1.0) * dice.spoils(0.6) * min(rows / 100, 1)
    times, life = np.arange(rows), np.ones((count, rows))
    for sign in (-1, 1):
        moment = np.where(
            dice.chance(rate / 2, (count, 1)), dice.between(0, rows, (count, 1)), -sign * 1e4
        )
        life *= 0.5 + 0.5 * np.tanh(sign * (times - moment) / dice.scale(0.5, 15, (count, 1)))
    return life


def _imaged_length(rod, sigma):
    """Return the full width at half maximum of a blurred rod, within 1%."""
    ratios = [0, 1, 2, 3, 4, 5, 6, 8, 1000]
    return sigma * np.interp(
        rod / sigma, ratios, [2.355, 2.455, 2.77, 3.34, 4.11, 5.03, 6.01, 8, 1000]
    )


@kernel
def _draw(image, x, rod, sigma, height, lean, beads):
    for n in range(x.shape[0]):
        edge = np.float32(0.7979 / sigma[n])
        for t in range(x.shape[1]):
            half = rod[n, t] / 2
            reach = half + 3.5 * sigma[n]
            top = height[n, t] / (2 * _erf(half * edge))
            count = min(half / sigma[n] / 1.2, 6.0)
            for column in range(
                max(int(x[n, t] - reach), 0), min(int(x[n, t] + reach) + 1, image.shape[2])
            ):
                d = column - x[n, t]
                value = top * (_erf((d + half) * edge) - _erf((d - half) * edge))
                if count > 1:
                    # Beads are no finer than the blur, and keep their place on the object.
                    where = (min(max(d / half, -1.0), 1.0) + 1) / 2 * (count - 1) * 0.999
                    k = int(where)
                    part = (where - k) ** 2 * (3 - 2 * (where - k))
                    value *= np.exp(beads[n, t, k] * (1 - part) + beads[n, t, k + 1] * part)
                image[0, t, column] += value
                image[1, t, column] += value * lean[n, t]


@kernel
def _erf(z):
    return np.tanh(z * (1 + 0.0702 * z * z))


def _glow(dice, rows, columns, level, blur):
    """Return the light that is no object: the axon's own, its swellings, and a restless haze."""
    uneven = dice.between(0, 0.7) * dice.wander(dice.scale(25, 120), columns, smooth=True)
    uneven *= dice.mess**0.5
    glow = np.exp(uneven) * dice.scale(0.05, 6) * level
    if dice.spoils(0.3):
        steps = (dice.chance(1 / 70, columns) * dice.normal(columns)).cumsum()
        steps = ndimage.gaussian_filter1d(steps - steps.min(), blur * dice.scale(1, 4))
        glow += steps * min(level, 8) * dice.between(0.1, 0.7)
    ripple = ndimage.gaussian_filter1d(dice.normal(columns), blur * dice.scale(0.4, 4))
    glow = glow + dice.mess * ripple / ripple.std() * max(
        dice.scale(0.03, 0.5), level * dice.scale(0.004, 0.09)
    )
    if dice.spoils(0.55):
        shape = int(rows / dice.scale(3, 40)) + 2, int(columns / blur / dice.scale(3, 15)) + 2
        haze = _stretched(_stretched(dice.normal(*shape), rows).T, columns).T
        glow = glow + haze * max(dice.scale(0.05, 0.5), level * dice.scale(0.003, 0.05))
    return (glow * (1 + dice.scale(0.001, 0.05) * dice.normal(rows, 1))).astype(np.float32)


def _stretched(values, rows):
    low, part = np.divmod(np.linspace(0, len(values) - 1.001, rows), 1)
    part = (part**2 * (3 - 2 * part))[:, None].astype(np.float32)
    return values[low.astype(int)] * (1 - part) + values[low.astype(int) + 1] * part


def _record(dice, image, blur, level, height, under):
    """Add a camera's noise, then what people do to images. Return the objects' heights as shown."""
    noise = dice.normal(*image.shape)
    if dice.spoils(0.14):  # single photons, each amplified by its own amount
        rate = dice.scale(0.03, 1.5)
        hits = dice.chance(min(rate, 0.5), image.shape)
        noise = noise * dice.between(0, 0.4) + hits * dice.rng.standard_exponential(
            image.shape, np.float32
        )
    elif dice.spoils(0.35):
        noise = np.exp(noise * dice.scale(0.1, 1.1))
    noise[1] *= np.sign(dice.normal(*image.shape[1:]))
    if dice.spoils(0.7):  # interpolated, denoised or deconvolved
        noise = ndimage.gaussian_filter1d(noise, blur * dice.scale(0.2, 1.1), truncate=3)
        if dice.chance(0.25):
            noise -= dice.between(0.3, 1) * ndimage.uniform_filter1d(noise, int(2.5 * blur) * 2 + 1)
    if dice.spoils(0.22):  # compressed, or averaged over frames
        keep = dice.between(0.1, 0.7)
        noise = signal.lfilter([1], [1, -keep], noise, axis=1)[:, :: dice.rng.choice([-1, 1])]
    noise = (noise - noise.mean(axis=(1, 2), keepdims=True)) / noise[0].std()
    per_photon = dice.scale(0.005, 1)
    light, tilt = image + noise * np.sqrt(1 + image[0].clip(0) * per_photon)
    spread = np.sqrt(1 + under.clip(0) * per_photon)
    if dice.chance(0.06):
        light[dice.rng.integers(len(light))] += level * dice.scale(0.3, 5)
    ordered = np.sort(light[::3, ::3], axis=None)
    low = ordered[int(len(ordered) * dice.between(0, 0.75))] if dice.chance(0.2) else ordered[0]
    high = ordered[-1 - int(len(ordered) * dice.scale(0.002, 0.12))] if dice.chance(0.25) else 1e6
    high, gamma = max(high, low + 5), dice.scale(0.5, 2.6) if dice.spoils(0.3) else 1

    def shown(values):
        return (np.clip(values, low, high) - low + 0.5) ** gamma

    tilt *= gamma * (np.clip(light, low, high) - low + 0.5) ** (gamma - 1)
    tilt *= np.minimum((high - low) / np.maximum(light - low, 1e-3), 1)
    height = shown(under + height) - shown(under)
    return shown(light).astype(np.float32), tilt.astype(np.float32), height, spread


def _valid(dice, rows, columns):
    """Return what was recorded: not the padding, a flash, a mask, or what drift has carried off."""
    valid = np.ones((rows, columns), bool)
    if dice.chance(0.5):
        valid[rows - dice.rng.integers(min(rows - 5, 16)) :] = False
        valid = valid[:: dice.rng.choice([-1, 1])]
    if dice.chance(0.1) and rows > 16:
        start = dice.rng.integers(rows)
        valid[start : start + dice.rng.integers(1, 5)] = False
    for _ in range(dice.rng.poisson(0.5)):
        edge = dice.rng.choice([0, columns, dice.between(0, columns)])
        edge = edge + (np.arange(rows)[:, None] - rows / 2) * dice.between(-1, 1) * dice.chance(0.3)
        valid &= abs(np.arange(columns) - edge) > dice.between(1, 16)
    return valid
