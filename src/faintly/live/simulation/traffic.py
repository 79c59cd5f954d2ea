"""Simulated axons and the objects that travel along them: the truth behind a simulated movie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faintly.model.arrays import FloatArray

_SHORTEST_STATE_FRAMES = 3


@dataclass(frozen=True, kw_only=True)
class Scene:
    """What to simulate. The cell body is at each axon's start: on the left, at an angle of 0."""

    shape: tuple[int, int] = (280, 600)
    frames: int = 60
    axons: int = 7
    objects: int = 84  # in the field at a time, on average
    angle_deg: float = 0.0  # from +x towards +y
    bend_px: float = 12.0  # the largest swing of an axon to either side
    size_px: float = 7.0  # typical length; objects vary by 30% either way
    width_px: float = 3.3  # full width at half maximum, which is also the blur along an object
    photons: tuple[float, float] = (25.0, 90.0)  # the range of the objects' peaks
    glow_photons: float = 40.0
    background_photons: float = 90.0
    motile_fraction: float = 0.4
    anterograde_fraction: float = 0.55
    anterograde_px_frame: float = 3.5
    retrograde_px_frame: float = 2.8
    run_frames: float = 18.0  # mean durations
    pause_frames: float = 6.0
    reversal_chance: float = 0.15  # at the end of each run
    drug_frame: int | None = None  # from which every speed is multiplied by the factor
    drug_speed_factor: float = 0.5
    jitter_px: float = 0.12
    still_may_overlap: bool = False
    drift_px_frame: tuple[float, float] = (0.0, 0.0)  # x, y
    bleaching_per_frame: float = 0.003
    gain: float = 1.0  # counts per photon
    offset: float = 100.0
    read_noise: float = 2.0  # counts
    seed: int = 0

    @property
    def drift_px(self) -> FloatArray:
        """The x and y by which the sample has moved in each frame."""
        return np.outer(np.arange(self.frames), self.drift_px_frame)

    @property
    def world_px(self) -> tuple[FloatArray, FloatArray]:
        """The corners, as x and y in the first frame, of all that is ever in or near the field."""
        margin = 2 * self.size_px + 4 * self.width_px
        low = -self.drift_px.max(axis=0) - margin
        high = np.array(self.shape[::-1]) - self.drift_px.min(axis=0) + margin
        return np.floor(low), np.ceil(high)

    def in_field(self, points: FloatArray) -> np.ndarray:
        """Tell which of the x, y points lie between the field's outermost pixel centres."""
        return ((points >= 0) & (points <= np.array(self.shape[::-1]) - 1)).all(axis=-1)


def lay_axons(scene: Scene, rng: np.random.Generator) -> list[FloatArray]:
    """Return each axon's centre line as x, y points 1 px apart, reaching beyond the field."""
    angle = np.radians(scene.angle_deg)
    along = np.array([np.cos(angle), np.sin(angle)])
    across = np.array([-along[1], along[0]])
    size = np.array(scene.shape[::-1], dtype=float)
    # A slanted axon through a corner would be too short to hold anything.
    spacing = np.abs(across) @ size * (1 - 0.3 * abs(np.sin(2 * angle))) / max(scene.axons, 1)
    low, high = scene.world_px
    u = np.arange(-1.0, 1.0, 1 / np.hypot(*(high - low))) * np.hypot(*(high - low))
    lines = []
    for index in range(scene.axons):
        swing = min(scene.bend_px, 0.3 * spacing) * rng.uniform(0.5, 1)
        v = swing * np.sin(2 * np.pi * (u / rng.uniform(350, 900) + rng.random()))
        v += (index - (scene.axons - 1) / 2) * spacing
        points = size / 2 + np.outer(u, along) + np.outer(v, across)
        inside = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
        points = points[inside[0] : inside[-1] + 1]
        arc = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
        lines.append(np.column_stack([np.interp(np.arange(arc[-1]), arc, c) for c in points.T]))
    return lines


def move_objects(scene: Scene, axons: list[FloatArray], rng: np.random.Generator) -> pd.DataFrame:
    """Return every object in every frame, those just outside the field included."""
    visible_px = sum(scene.in_field(line).sum() for line in axons)
    counts = [len(line) * scene.objects / visible_px for line in axons]
    counts = np.diff(np.round(np.cumsum([0, *counts]))).astype(int).tolist()
    tables = [_axon_traffic(scene, *pair, rng) for pair in zip(axons, counts, strict=True)]
    if not tables:
        tables = [_axon_traffic(scene, np.eye(2), 0, rng)]
    table = pd.concat([t.assign(axon=k) for k, t in enumerate(tables)], ignore_index=True)
    table["track"] = table.groupby(["axon", "track"]).ngroup()
    return table.sort_values(["frame", "track"], ignore_index=True)


def _axon_traffic(
    scene: Scene, line: FloatArray, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    end_px = len(line) - 1
    movers = int(count * scene.motile_fraction + rng.random()) if count else 0
    velocity = np.zeros((count, scene.frames))
    for row in velocity[:movers]:
        row[:] = _velocities(scene, rng)
    if scene.drug_frame is not None:
        velocity[:, scene.drug_frame :] *= scene.drug_speed_factor
    start = np.r_[rng.uniform(0, end_px, movers), _still_places(scene, count - movers, end_px, rng)]
    # What leaves at one end comes back at the other as a new object, so the traffic is steady.
    lap, distance = np.divmod(start[:, None] + np.cumsum(velocity, axis=1) - velocity, end_px)
    step = np.diff(line, axis=0)[distance.astype(int)]
    points = line[distance.astype(int)] + step * (distance % 1)[..., None]
    points += step[..., ::-1] * [-1, 1] * rng.normal(0, 0.2 * scene.width_px, (count, 1, 1))
    points += rng.normal(0, scene.jitter_px, points.shape) + scene.drift_px
    columns = {
        "frame": np.arange(scene.frames),
        "track": np.arange(count)[:, None] + count * lap.astype(int),
        "x": points[..., 0],
        "y": points[..., 1],
        "distance_px": distance,
        "stationary": (np.arange(count) >= movers).astype(int)[:, None],
        "speed_px_frame": velocity,
        "rod_px": scene.size_px * rng.uniform(0.7, 1.3, (count, 1)),
        "angle_deg": np.degrees(np.arctan2(step[..., 1], step[..., 0])),
        "photons": rng.uniform(*scene.photons, (count, 1)),
    }
    return pd.DataFrame({k: np.broadcast_to(v, velocity.shape).ravel() for k, v in columns.items()})


def _still_places(scene: Scene, count: int, end_px: int, rng: np.random.Generator) -> FloatArray:
    gap_px = 0 if scene.still_may_overlap else min(1.3 * scene.size_px, end_px / max(count, 1))
    return np.sort(rng.uniform(0, end_px - count * gap_px, count)) + gap_px * np.arange(count)


def _velocities(scene: Scene, rng: np.random.Generator) -> FloatArray:
    """Return the signed step from each frame to the next, as runs and pauses take turns."""
    vigour = rng.uniform(0.75, 1.25)
    forward = rng.random() < scene.anterograde_fraction
    run_in = int(3 * scene.run_frames)  # so that the movie does not open on the start of a run
    steps: list[float] = []
    while len(steps) < run_in + scene.frames:
        speed = scene.anterograde_px_frame if forward else -scene.retrograde_px_frame
        steps += [speed * vigour * rng.uniform(0.9, 1.1)] * _duration(scene.run_frames, rng)
        reverses = rng.random() < scene.reversal_chance
        if scene.pause_frames and (not reverses or rng.random() < 0.5):
            steps += [0.0] * _duration(scene.pause_frames, rng)
        forward ^= reverses
    return np.array(steps[run_in : run_in + scene.frames])


def _duration(mean_frames: float, rng: np.random.Generator) -> int:
    spare = max(mean_frames - _SHORTEST_STATE_FRAMES, 0)
    return _SHORTEST_STATE_FRAMES - 1 + int(rng.geometric(1 / (1 + spare)))
