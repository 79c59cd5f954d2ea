"""Follow a trunk and its branches outward from a cell body that is given as a point.

A branch is a line that begins on or near another. Each line is entered at one point, by the
shortest way from the cell body, and runs outward from there.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from faintly.live.axons.lines import NO_AXON, Places, tangents
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.transport import Axon

# The point says nothing of a line whose ends are as far from it, to within this share of the
# distance between them: about 15 degrees, as for a side.
_LEAST_COSINE = 0.25
# A line that meets another at under about 35 degrees from behind runs into it, not out of it.
_MERGING_COSINE = -0.8


class Entry(NamedTuple):
    """How a line is reached: at its point `at`, `distance_px` from the cell body.

    A branch is reached from the point `junction` of the line `parent`.
    """

    distance_px: float
    at: int = 0
    parent: int = NO_AXON
    junction: int = 0

    def distances_px(self, indices: IntArray | FloatArray) -> FloatArray:
        """Return the distance from the cell body to places along the line."""
        return self.distance_px + np.abs(indices - self.at).astype(float)


class Route(NamedTuple):
    """An even line from the cell body to a tip, with each point's axon and place along it.

    `sense` is -1 at the points where the route runs against that axon's line.
    """

    line: Axon
    start_px: float
    axon: IntArray
    along_px: IntArray
    sense: IntArray


def branch_out(
    axons: list[Axon], point: tuple[float, float], near_px: float
) -> tuple[list[Axon], list[Entry]]:
    """Return even axons turned to run outward from an x, y point, and how each is reached.

    One that the point gives no direction is left as it is, at a distance of NaN.
    """
    direct = {k: _from_point(axon, point, near_px) for k, axon in enumerate(axons)}
    entries: dict[int, Entry] = {}
    while waiting := [(entry, k) for k, entry in direct.items() if entry and k not in entries]:
        # A line further off is first sought as a branch, which may turn back towards the point.
        nearest_px = min(waiting)[0].distance_px
        queue = sorted(item for item in waiting if item[0].distance_px <= nearest_px + near_px)
        while queue:
            entry, parent = heapq.heappop(queue)
            if entries.setdefault(parent, entry) is entry:
                for child in direct.keys() - entries.keys():
                    for found in _junctions(axons, parent, entry, child, near_px):
                        heapq.heappush(queue, (found, child))

    def turned(k: int) -> bool:
        return k in entries and 2 * entries[k].at > len(axons[k].points)

    def renumbered(k: int, index: int) -> int:
        return len(axons[k].points) - 1 - index if turned(k) else index

    reached = [entries.get(k, Entry(np.nan)) for k in direct]
    return [
        replace(axon, points=axon.points[:: -1 if turned(k) else 1], directed=k in entries)
        for k, axon in enumerate(axons)
    ], [
        e._replace(at=renumbered(k, e.at), junction=renumbered(e.parent, e.junction))
        for k, e in enumerate(reached)
    ]


def routes(axons: list[Axon], entries: list[Entry]) -> list[Route]:
    """Return the route to each tip. A line that is entered midway has two."""
    return [
        _route(axons, entries, k, tip)
        for k, axon in enumerate(axons)
        for tip in (len(axon.points) - 1, 0)
        if tip != entries[k].at
    ]


def with_strays_outward(
    places: Places, points: FloatArray, bounds: IntArray, point: tuple[float, float]
) -> Places:
    """Make each measured track that is on no axon run away from the cell body, as a line would."""
    directed, distance_px = places.directed.copy(), places.distance_px.copy()
    for track in np.flatnonzero((places.axon == NO_AXON) & ~np.isnan(distance_px[bounds[:-1]])):
        rows = slice(bounds[track], bounds[track + 1])
        along_px = distance_px[rows]
        ends = points[rows][[along_px.argmin(), along_px.argmax()]]
        if entry := _from_point(Axon("", ends), point, near_px=0):
            directed[track] = True
            distance_px[rows] = along_px.max() - along_px if entry.at else along_px
    return places._replace(directed=directed, distance_px=distance_px)


def _route(axons: list[Axon], entries: list[Entry], k: int, tip: int) -> Route:
    entry, sense = entries[k], 1 if tip >= entries[k].at else -1
    index = np.arange(entry.at, tip + sense, sense)
    points = axons[k].points[index]
    if entry.parent == NO_AXON:
        line, start_px = replace(axons[k], points=points), float(np.nan_to_num(entry.distance_px))
        return Route(line, start_px, np.full(len(index), k), index, np.full(len(index), sense))
    trunk = _route(axons, entries, entry.parent, entry.junction)
    steps = round(np.hypot(*(points[0] - trunk.line.points[-1])))
    bridge = np.linspace(trunk.line.points[-1], points[0], steps, endpoint=False)
    index = np.arange(entry.at - sense * steps, tip + sense, sense)
    return Route(
        replace(axons[k], points=np.vstack([trunk.line.points[:-1], bridge, points])),
        trunk.start_px,
        np.r_[trunk.axon[:-1], np.full(len(index), k)],
        np.r_[trunk.along_px[:-1], index],
        np.r_[trunk.sense[:-1], np.full(len(index), sense)],
    )


def _from_point(axon: Axon, point: tuple[float, float], near_px: float) -> Entry | None:
    """Enter a line where it passes through the cell body, or else at its nearer end."""
    away_px = np.hypot(*(axon.points - point).T)
    if axon.directed:
        return Entry(away_px[0])
    if away_px.min() <= near_px:
        return Entry(away_px.min(), int(away_px.argmin()))
    if abs(away_px[-1] - away_px[0]) < _LEAST_COSINE * np.hypot(
        *(axon.points[-1] - axon.points[0])
    ):
        return None
    return min(Entry(away_px[end], end) for end in (0, len(away_px) - 1))


def _junctions(
    axons: list[Axon], parent: int, reached: Entry, child: int, near_px: float
) -> Iterator[Entry]:
    """Yield the ways into a child: where an end of either line comes close to the other."""
    trunk, branch = axons[parent].points, axons[child].points
    if (np.maximum(trunk.min(0) - branch.max(0), branch.min(0) - trunk.max(0)) > near_px).any():
        return
    contacts = list(_ends_near(branch, trunk, near_px))
    contacts += [(index, at, gap) for at, index, gap in _ends_near(trunk, branch, near_px)]
    for index, junction, gap_px in contacts:
        # 1 at the branch's start, -1 at its end, and 0 where it runs both ways from here.
        leaving = int(index <= near_px) - int(index >= len(branch) - 1 - near_px)
        outward = tangents(trunk)[junction] * (1 if junction >= reached.at else -1)
        merges = leaving * tangents(branch)[index] @ outward < _MERGING_COSINE
        if not merges and (index <= near_px or not axons[child].directed):
            distance_px = reached.distance_px + abs(junction - reached.at) + gap_px
            yield Entry(distance_px, index, parent, junction)


def _ends_near(
    line: FloatArray, other: FloatArray, near_px: float
) -> Iterator[tuple[int, int, float]]:
    """Yield the indices and the gap of each end's closest approach, as an end may overshoot."""
    tree, indices = KDTree(other), np.arange(len(line))
    for end in (indices[: int(near_px) + 1], indices[::-1][: int(near_px) + 1]):
        gaps_px, nearest = tree.query(line[end])
        best = np.argmax(gaps_px <= gaps_px.min() + 1)  # the outermost, where lines run together
        if gaps_px[best] <= near_px:
            yield int(end[best]), int(nearest[best]), float(gaps_px[best])
