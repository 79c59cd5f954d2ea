"""Find axons' centre lines: follow the clues while they last, then join pieces across the gaps."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from faintly.core.jit import lean_kernel
from faintly.live.axons.clues import Clues, mover_clues, ridge_clues
from faintly.live.axons.lines import arc_lengths, evenly, quick_tree, tangents
from faintly.live.filters import bilinear
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.transport import Axon

# Distances are in widths of an object.
REACH = 3.0
_STEP = 3.0
_LONGEST_GAP = 40.0
_SHORTEST_AXON = 10.0
_LEAST_COSINE = 0.8
_HELD = 0.35  # the share of a track that must lie along a line
_GLOWING = 0.8  # the share of a line that must show in the average for its ends to be believed


def find_axons(
    points: FloatArray,
    bounds: IntArray,
    image: FloatArray | None,
    *,
    width_px: float,
    trusted: BoolArray,
) -> list[Axon]:
    """Return the lines that hold tracks, given as in `place_tracks`, with no direction.

    `image` is the movie's average, where there is one. Only `trusted` tracks have a say.
    """
    if not len(points):
        return []
    field, frames = _field(points, image, width_px), np.diff(bounds)
    points, bounds = points[np.repeat(trusted, frames)], np.append(0, frames[trusted].cumsum())
    ridges = Clues(*np.empty((2, 0, 2))) if image is None else ridge_clues(image, width_px)
    pieces = _join(_pieces(points, bounds, ridges, width_px))
    pieces = [piece for piece in pieces if arc_lengths(piece)[-1] >= _SHORTEST_AXON]
    lines = [
        _finish(_on_crest(piece * width_px, image, width_px), field, width_px) for piece in pieces
    ]
    found = [
        (Axon("", line, drawn=False), piece)
        for line, piece in zip(lines, pieces, strict=True)
        if len(line) > 1
    ]
    held = _tracks_held([axon.points for axon, _ in found], points, bounds, REACH * width_px)
    glow = quick_tree(ridges.points)
    kept = [
        axon
        if np.isfinite(glow.query(axon.points, distance_upper_bound=width_px)[0]).mean() > _GLOWING
        else replace(axon, points=_run_on(axon.points, tracks, field))
        for (axon, piece), tracks in zip(found, held, strict=True)
        if _convincing(piece, tracks)
    ]
    kept = _rooted(kept, width_px)
    across = sum((np.ptp(axon.points, axis=0) for axon in kept), np.zeros(2)).argmin()
    kept.sort(key=lambda axon: axon.points[:, across].mean())
    return [replace(axon, name=str(number)) for number, axon in enumerate(kept, start=1)]


def _pieces(
    points: FloatArray, bounds: IntArray, ridges: Clues, width_px: float
) -> list[FloatArray]:
    """Return the stretches of axon that can be seen, and single objects, in widths of an object."""
    sources = mover_clues(points, bounds, width_px), ridges
    places, along = (np.concatenate(parts) for parts in zip(*sources, strict=True))
    visited = quick_tree(points / width_px)
    pieces = [
        piece
        for piece in _follow_all(Clues(places / width_px, along))
        # A short ridge that no object ever visits is more likely a streak than an axon.
        if arc_lengths(piece)[-1] > _LONGEST_GAP / 2 or visited.query(piece)[0].min() < REACH / 2
    ]
    centres = np.add.reduceat(points, bounds[:-1]) / np.diff(bounds)[:, None]
    return pieces + _lone_objects(centres / width_px, pieces)


def _tracks_held(
    lines: list[FloatArray], points: FloatArray, bounds: IntArray, reach_px: float
) -> IntArray:
    """Count the tracks that lie along each line. One may run along a trunk, and then a branch."""
    sparse = [line[::3] for line in lines]
    which = np.repeat(np.arange(len(lines) + 1), [*map(len, sparse), 1])
    nearest = KDTree(np.concatenate([np.zeros((0, 2)), *sparse])).query(
        points, distance_upper_bound=reach_px
    )[1]
    frames = np.diff(bounds)
    pairs, shared = np.unique(
        which[nearest] * len(frames) + np.repeat(np.arange(len(frames)), frames), return_counts=True
    )
    line, track = np.divmod(pairs, max(len(frames), 1))
    return np.bincount(line[shared >= _HELD * frames[track]], minlength=len(lines) + 1)[:-1]


def _convincing(piece: FloatArray, tracks: int) -> bool:
    """Any two objects lie on a line. An axon can be followed for a way, or holds several."""
    steps = np.diff(arc_lengths(piece))
    return tracks >= (1 if steps[steps < 2 * _STEP].sum() >= 1.5 * _SHORTEST_AXON else 4)


def _follow_all(clues: Clues) -> list[FloatArray]:
    """Trace pieces of line, each from the best supported clue that no other piece has claimed."""
    order = np.argsort(clues.points[:, 0])
    table = np.hstack(clues).astype(float)[order]
    cells = np.unique_all(clues.points[order] // 2 @ [1, 1j])
    free, nodes = np.ones(len(table), bool), np.empty((len(table) + 1, 2))
    pieces = []
    for seed in np.argsort(-cells.counts[cells.inverse_indices], kind="stable"):
        if free[seed]:
            ahead, behind = (
                nodes[: _follow(table, free, seed, way, nodes)].copy() for way in (1, -1)
            )
            free[seed] = False
            if len(piece := np.concatenate([behind[::-1], ahead])) > 3:
                pieces.append(piece)
    return pieces


@lean_kernel
def _follow(clues: FloatArray, free: BoolArray, seed: int, way: int, nodes: FloatArray) -> int:
    """Walk along the free clues that agree with the heading, claiming them. Count the `nodes`.

    A clue is a row of x, y and its direction's x and y. They are sorted by x.
    """
    x, y, cos, sin = clues[seed, 0], clues[seed, 1], way * clues[seed, 2], way * clues[seed, 3]
    count, misses, first = 0, 0, seed
    while misses < 2:
        while first > 0 and clues[first, 0] > x - _STEP - REACH:
            first -= 1
        gone = strayed = turned_x = turned_y = used = farthest = 0.0
        for k in range(first, len(clues)):
            dx, dy, along_x, along_y = clues[k, 0] - x, clues[k, 1] - y, clues[k, 2], clues[k, 3]
            if dx < -_STEP - REACH:
                first = k
            elif dx > _STEP + REACH:
                break
            ahead, aside = dx * cos + dy * sin, dy * cos - dx * sin
            cosine = along_x * cos + along_y * sin
            if free[k] and -1 < ahead <= _STEP and abs(cosine) > _LEAST_COSINE:
                free[k] = abs(aside) >= 0.8 * REACH
                if abs(aside) < 0.5 * REACH and ahead >= 0:
                    gone, strayed, used = gone + ahead, strayed + aside, used + 1
                    turned_x, turned_y = turned_x + cosine * along_x, turned_y + cosine * along_y
                    farthest = max(farthest, ahead)
        if used:
            gone, strayed = gone / used, strayed / used
            x, y = x + gone * cos - strayed * sin, y + gone * sin + strayed * cos
            angle = math.atan2(turned_y / used + 0.3 * sin, turned_x / used + 0.3 * cos)
            cos, sin, beyond = math.cos(angle), math.sin(angle), farthest - gone
            nodes[count, 0], nodes[count, 1] = x, y
            nodes[count + 1, 0], nodes[count + 1, 1] = x + beyond * cos, y + beyond * sin
            count += 1
        x, y = x + (_STEP - gone) * cos, y + (_STEP - gone) * sin
        misses = 0 if used else misses + 1
    return count + 1 if count else 0


def _lone_objects(centres: FloatArray, pieces: list[FloatArray]) -> list[FloatArray]:
    """Return, as pieces of one point, the objects that lie on no piece."""
    if pieces and len(centres):
        lines = quick_tree(np.concatenate([evenly(piece) for piece in pieces]))
        centres = centres[lines.query(centres)[0] > 0.8 * REACH]
    twins = KDTree(centres).query_pairs(0.8 * REACH, output_type="ndarray")
    return list(np.delete(centres, twins[:, 1], axis=0)[:, None])


def _join(pieces: list[FloatArray]) -> list[FloatArray]:
    """Join ends that point at each other, in rounds, each end to the one that suits it best."""
    while len(pieces) > 1 and len(pairs := _facing_ends(pieces)):
        joined, used = [], set[int]()
        for one, other in pairs:
            if not used & {one // 2, other // 2}:
                used |= {one // 2, other // 2}
                # End 2k is piece k's start, and end 2k + 1 its finish.
                head, tail = pieces[one // 2], pieces[other // 2]
                head, tail = head if one % 2 else head[::-1], tail[::-1] if other % 2 else tail
                overlap = np.argmin(np.hypot(*(tail - head[-1]).T))
                joined.append(np.concatenate([head, tail[overlap:]]))
        pieces = joined + [piece for k, piece in enumerate(pieces) if k not in used]
    return pieces


def _facing_ends(pieces: list[FloatArray]) -> IntArray:
    ends = np.array([piece[end] for piece in pieces for end in (0, -1)])
    outward = np.array([_outward(line) for piece in pieces for line in (piece, piece[::-1])])
    pairs = KDTree(ends).query_pairs(_LONGEST_GAP, output_type="ndarray")
    gap = ends[pairs[:, 1]] - ends[pairs[:, 0]]
    length, facing = np.hypot(*gap.T), outward[pairs] * [[1], [-1]]
    ahead = (facing * gap[:, None]).sum(axis=2)
    aside = np.abs(facing[..., 0] * gap[:, None, 1] - facing[..., 1] * gap[:, None, 0])
    known = facing.any(axis=2)
    fits = (ahead.min(axis=1) > -1) & (aside.max(axis=1) < 0.6 * REACH + 0.2 * length)
    fits &= known.any(axis=1) & (pairs[:, 0] // 2 != pairs[:, 1] // 2)
    fits &= ~known.all(axis=1) | (facing.prod(axis=1).sum(axis=1) > _LEAST_COSINE)
    pairs = pairs[fits][np.argsort((length + 8 * aside.max(axis=1))[fits], kind="stable")]
    best = np.zeros(len(ends), int)
    found, first = np.unique(pairs, return_index=True)
    best[found] = first // 2
    return pairs[(best[pairs] == np.arange(len(pairs))[:, None]).all(axis=1)]


def _outward(piece: FloatArray) -> FloatArray:
    """Return the way in which a piece points beyond its start, or zero for a single point."""
    inner = piece[min(int(np.searchsorted(arc_lengths(piece), 4 * _STEP)), len(piece) - 1)]
    return (piece[0] - inner) / max(np.hypot(*(piece[0] - inner)), 1e-9)


def _field(points: FloatArray, image: FloatArray | None, width_px: float) -> FloatArray:
    """Return the lowest and highest x and y that the movie shows."""
    if image is None:
        return np.array([points.min(axis=0) - width_px, points.max(axis=0) + width_px])
    corners = np.concatenate([points, [[-0.5, -0.5], np.array(image.shape[::-1]) - 0.5]])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _on_crest(line: FloatArray, image: FloatArray | None, width_px: float) -> FloatArray:
    """Pull a line onto the light beside it, as following clues cuts the corners of a bundle."""
    if image is None:
        return line
    across = np.linspace(-REACH, REACH, 13)[:, None] * width_px
    for _ in range(3):
        line = evenly(line)
        step = max(min(round(width_px), len(line) // 3), 1)
        points, normals = line[::step] @ [1, 1j], tangents(line)[::step] @ [1j, -1]
        light = ndimage.gaussian_filter1d(
            bilinear(image, points + across * normals), 1.0, mode="nearest"
        )
        # Only light that falls away on both sides is a crest.
        light = (light - np.maximum(light[0], light[-1])).clip(0) ** 2
        total, moment = (
            ndimage.gaussian_filter1d(part.sum(axis=0), 1.5) for part in (light, light * across)
        )
        shift = moment / (total + 0.1 * total.mean() + 1e-30)
        shift = np.sign(shift) * (np.abs(shift) - 0.3 * width_px).clip(0)
        if not shift.any():
            break
        moved = np.interp(np.arange(len(line)) / step, np.arange(len(shift)), shift * normals)
        line = line + np.column_stack([moved.real, moved.imag])
    return line


def _finish(line: FloatArray, field: FloatArray, width_px: float) -> FloatArray:
    """Smooth a line, run it on past its last clues, and make it run rightwards or downwards."""
    line = evenly(line, smooth_px=2 * width_px)
    back = min(int(_STEP * width_px), len(line) - 1)
    beyond = [2 * line[0] - line[back], 2 * line[-1] - line[-1 - back]]
    line = evenly(np.vstack([beyond[0], line, beyond[1]]))
    line = _within(line, field)
    chord = line[-1] - line[0]
    return line if chord[np.abs(chord).argmax()] > 0 else line[::-1]


def _rooted(axons: list[Axon], width_px: float) -> list[Axon]:
    """Make a line that merges with a longer one begin on it, as a branch does on its trunk."""
    done: list[Axon] = []
    boxes, reach_px = np.zeros((0, 2, 2)), REACH * width_px
    for axon in sorted(axons, key=lambda axon: -len(axon.points)):
        line = axon.points
        # `_from_trunk` looks four reaches beyond an end, and one further for a trunk.
        low, high = line.min(axis=0) - 5 * reach_px, line.max(axis=0) + 5 * reach_px
        near = np.flatnonzero(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1))
        if len(near):
            trunks = quick_tree(np.concatenate([done[k].points[::2] for k in near]))
            for _ in range(2):
                line = _from_trunk(line, trunks, reach_px)[::-1]
        done.append(replace(axon, points=line))
        boxes = np.append(boxes, [[line.min(axis=0), line.max(axis=0)]], axis=0)
    return done


def _from_trunk(line: FloatArray, trunks: KDTree, reach_px: float) -> FloatArray:
    """Cut off the start of a line as far as it runs along a trunk, and lead it straight there."""
    beside = np.isfinite(trunks.query(line[::2], distance_upper_bound=reach_px)[0])
    parts = 2 * int(beside.argmin())
    if beside.all() or parts > len(line) / 2:
        return line
    back = line[parts] - line[min(parts + int(reach_px), len(line) - 1)]
    onward = line[parts] + np.outer(np.linspace(0, 4, 40), back)
    distance, nearest = trunks.query(onward, distance_upper_bound=reach_px)
    if distance.min() > 0.25 * reach_px:
        return line
    return evenly(np.vstack([trunks.data[nearest[distance.argmin()]], line[parts:]]))


def _run_on(line: FloatArray, tracks: int, field: FloatArray) -> FloatArray:
    """Carry an unseen axon to the field's edge, where chance explains the lack of objects."""
    if tracks < 3:
        return line
    steps = np.arange(1, 3 * len(line) // (tracks - 1) + 2)[:, None]
    for _ in range(2):
        heading = line[-1] - line[len(line) * 3 // 4 - 1]
        onward = line[-1] + steps * heading / max(np.hypot(*heading), 1e-9)
        longer = _within(np.vstack([line, onward]), field)
        line = (longer if len(longer) < len(line) + len(onward) else line)[::-1]
    return line


def _within(line: FloatArray, field: FloatArray) -> FloatArray:
    inside = np.flatnonzero(((line >= field[0]) & (line <= field[1])).all(axis=1))
    return line[inside[0] : inside[-1] + 1] if len(inside) else line[:1]
