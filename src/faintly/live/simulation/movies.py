"""Simulated movies of axons, with exact truth."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.special import ndtr

from faintly.live.simulation.traffic import Scene, lay_axons, move_objects
from faintly.model.arrays import AnyArray, FloatArray

__all__ = ["Scene", "SecondLabel", "add_rods", "simulate_channels", "simulate_movie"]

_FWHM_PER_SIGMA = 2.3548
# Above this count a normal draw, which is several times faster, stands in for a Poisson one.
_MANY_PHOTONS = 30


class SimulatedFrames:
    """A (t, y, x) uint16 stack that is drawn as it is sliced, each frame the same every time."""

    def __init__(self, scene: Scene, objects: pd.DataFrame, axons: list[FloatArray]) -> None:
        self._scene, self._objects, self._axons = scene, objects, axons
        self._starts = np.searchsorted(objects["frame"], np.arange(scene.frames + 1))
        self._corners = -scene.drift_px - scene.world_px[0]
        self.shape = (scene.frames, *scene.shape)

    @cached_property
    def _glow(self) -> FloatArray:
        return _glow(self._scene, self._axons, np.random.default_rng([self._scene.seed, 3]))

    def __getitem__(self, frames: slice, /) -> AnyArray:
        wanted = range(*frames.indices(self.shape[0]))
        stack = np.empty((len(wanted), *self.shape[1:]), np.uint16)
        for plane, frame in zip(stack, wanted, strict=True):
            plane[:] = self._record(self.expected_photons(frame), frame)
        return stack

    def expected_photons(self, frame: int) -> FloatArray:
        """Return one frame without noise."""
        (x, y), (right, down) = np.divmod(self._corners[frame], 1)
        height, width = self._scene.shape
        part = self._glow[int(y) : int(y) + height + 1, int(x) : int(x) + width + 1]
        part = part[:-1] + float(down) * np.diff(part, axis=0) if down else part[:-1]
        image = part[:, :-1] + float(right) * np.diff(part) if right else part[:, :-1].copy()
        rods = self._objects.iloc[self._starts[frame] : self._starts[frame + 1]]
        add_rods(image, rods, width_px=self._scene.width_px)
        return image * (1 - self._scene.bleaching_per_frame) ** frame

    def _record(self, photons: FloatArray, frame: int) -> FloatArray:
        scene = self._scene
        rng = np.random.default_rng([scene.seed, 1, frame])
        counts = rng.standard_normal(photons.shape, np.float32)
        if photons.min() > _MANY_PHOTONS:
            counts *= np.sqrt(photons * scene.gain**2 + scene.read_noise**2)
        else:
            counts *= scene.read_noise
            photons = rng.poisson(photons).astype(np.float32)
        counts += photons * scene.gain + (scene.offset + 0.5)
        return counts.clip(0, np.iinfo(np.uint16).max, out=counts)


@dataclass(frozen=True, eq=False)
class SimulatedMovie:
    """`frames[:]` gives the pixels. `truth` has a row for each object in the field in each frame.

    Its `speed_px_frame` is the step along the axon to the next frame, positive away from the
    cell body; `length_px` is the full width at half maximum along the object, as imaged.
    `axons` are x, y centre lines in the first frame, from the cell body outward.
    """

    frames: SimulatedFrames
    truth: pd.DataFrame
    axons: list[FloatArray]


def simulate_movie(scene: Scene) -> SimulatedMovie:
    """Lay out axons and their traffic. Pixels are drawn only when the frames are sliced."""
    rng = np.random.default_rng([scene.seed, 0])
    axons = lay_axons(scene, rng)
    return _imaged(scene, move_objects(scene, axons, rng), axons)


@dataclass(frozen=True)
class SecondLabel:
    """A second channel. `shared_fraction` of each channel's objects carry both labels."""

    shared_fraction: float
    offset_px: tuple[float, float] = (1.5, -1.0)  # x, y
    brightness: float = 0.6  # of its objects and its glow, relative to the first channel's


def simulate_channels(scene: Scene, label: SecondLabel) -> tuple[SimulatedMovie, SimulatedMovie]:
    """Simulate two channels, each with `scene.objects` objects. `truth` gains `shared`, 0 or 1."""
    rng, share = np.random.default_rng([scene.seed, 0]), label.shared_fraction
    axons = lay_axons(scene, rng)
    objects = move_objects(replace(scene, objects=round(scene.objects * (2 - share))), axons, rng)
    # Labels are dealt evenly among the movers, and among the rest, so that the share is as asked.
    still = objects.groupby("track")["stationary"].first()
    by_kind = still.sample(frac=1, random_state=rng).groupby(still)
    place = objects["track"].map((by_kind.cumcount() + 0.5) / by_kind.transform("size"))
    in_first, in_second = place < 1 / (2 - share), place > 1 - 1 / (2 - share)
    objects["shared"] = (in_first & in_second).astype(int)
    second = objects[in_second].copy()
    second[["x", "y"]] += np.array(label.offset_px)
    peaks = label.brightness * rng.uniform(*scene.photons, len(still))
    second["photons"] = peaks[second["track"]]
    dimmer = replace(scene, glow_photons=scene.glow_photons * label.brightness, seed=scene.seed + 1)
    moved = [line + label.offset_px for line in axons]
    return _imaged(scene, objects[in_first], axons), _imaged(dimmer, second, moved)


def _imaged(scene: Scene, objects: pd.DataFrame, axons: list[FloatArray]) -> SimulatedMovie:
    truth = objects[scene.in_field(objects[["x", "y"]].to_numpy())].reset_index(drop=True)
    truth["track"] = pd.factorize(truth["track"])[0]
    truth["length_px"] = _imaged_length(truth.pop("rod_px").to_numpy(), scene.width_px)
    frames = SimulatedFrames(scene, objects, axons)
    return SimulatedMovie(frames, truth, [line[scene.in_field(line)] for line in axons])


def add_rods(image: FloatArray, rods: pd.DataFrame, *, width_px: float) -> None:
    """Add blurred rods in place, from the columns x, y, rod_px, angle_deg and photons."""
    if rods.empty:
        return
    names = ["x", "y", "rod_px", "angle_deg", "photons"]
    x, y, length, angle, peak = rods[names].to_numpy(np.float32).T[..., None, None]
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    sigma = width_px / _FWHM_PER_SIGMA
    reach_x, reach_y = (int(np.abs(length * c).max() / 2 + 3.5 * sigma) + 1 for c in (cos, sin))
    columns = np.rint(x).astype(int) + np.arange(-reach_x, reach_x + 1)
    rows = np.rint(y).astype(int) + np.arange(-reach_y, reach_y + 1)[:, None]
    dx, dy = (columns - x).astype(np.float32), (rows - y).astype(np.float32)
    values = peak * _rod_profile(dx * cos + dy * sin, length, sigma)
    values *= np.exp(-0.5 * ((dy * cos - dx * sin) / sigma) ** 2)
    rows, columns = np.broadcast_arrays(rows, columns)
    inside = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
    np.add.at(image.reshape(-1), (rows * image.shape[1] + columns)[inside], values[inside])


def _rod_profile(along_px: FloatArray, length_px: FloatArray, sigma_px: float) -> FloatArray:
    half, along = length_px / (2 * sigma_px), along_px / sigma_px
    return (ndtr(along + half) - ndtr(along - half)) / (2 * ndtr(half) - 1)


def _imaged_length(rod_px: FloatArray, width_px: float) -> FloatArray:
    rods, which = np.unique(rod_px, return_inverse=True)
    along = np.linspace(0, 1, 500) * (rods[:, None] + width_px)
    above = _rod_profile(along, rods[:, None], width_px / _FWHM_PER_SIGMA) > 0.5
    return (2 * above.mean(axis=1) * (rods + width_px))[which]


def _glow(scene: Scene, axons: list[FloatArray], rng: np.random.Generator) -> FloatArray:
    """Return the uneven light of the axons and of the tissue around them, over the whole world."""
    low, high = scene.world_px
    width, height = (high - low).astype(int) + 2
    lines = np.zeros((height, width), np.float32)
    for line in axons:
        uneven = ndimage.gaussian_filter1d(rng.standard_normal(len(line)), 40, mode="wrap")
        light = rng.uniform(0.7, 1.2) * np.exp(0.25 * uneven / uneven.std())
        corner, part = np.divmod(line - low, 1)
        for shift in np.ndindex(2, 2):
            x, y = (corner.astype(int) + shift).T
            x, y = x.clip(0, width - 1), y.clip(0, height - 1)
            np.add.at(lines, (y, x), light * np.abs(1 - part - shift).prod(axis=1))
    sigma = 2.2 * scene.width_px / _FWHM_PER_SIGMA
    lines = ndimage.gaussian_filter(lines, sigma) * (sigma * np.sqrt(2 * np.pi))
    haze = np.ones_like(lines)
    for _ in range(4):
        across, down = (
            np.sin(2 * np.pi * (np.arange(n) / rng.uniform(250, 1200) + rng.random()))
            for n in (width, height)
        )
        haze += 0.13 * np.outer(down, across)
    return (haze * (scene.background_photons + scene.glow_photons * lines)).astype(np.float32)
