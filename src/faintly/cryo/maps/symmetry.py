"""Point groups, with their axes where RELION puts them."""

import re

import numpy as np

from faintly.errors import UsageError
from faintly.model.arrays import FloatArray

_GOLDEN = (1 + 5**0.5) / 2
_Z = (0.0, 0.0, 1.0)
# The fold and (x, y, z) direction of two axes that generate each group.
_AXES: dict[str, list[tuple[int, tuple[float, float, float]]]] = {
    "T": [(3, _Z), (2, (0, 2**0.5, 1))],
    "O": [(4, _Z), (3, (1, 1, 1))],
    "I1": [(5, (_GOLDEN, 0, -1)), (3, (_GOLDEN**2, 1, 0))],
    "I2": [(5, (1, 0, _GOLDEN)), (3, (0, 1, _GOLDEN**2))],
    "I3": [(5, _Z), (2, (-1, 0, _GOLDEN))],
    "I4": [(5, _Z), (2, (1, 0, _GOLDEN))],
}


def point_group(name: str) -> FloatArray:
    """Return the (n, 3, 3) rotations of C1, C7, D2, T, O, I and so on, the identity first."""
    generators = [_rotation(fold, axis) for fold, axis in _axes(name)]
    group = [np.eye(3)]
    for member in group:  # grows until it is closed
        for generator in generators:
            if not _holds(np.array(group), member @ generator):
                group.append(member @ generator)
    return np.array(group)


def split_by_grid(group: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rotations that map a cubic grid onto itself, and as few others as are needed.

    Each member of the group is one of the others times one of the first kind.
    """
    exact = np.rint(group[np.abs(group - np.rint(group)).max(axis=(1, 2)) < 1e-6])
    others = [np.eye(3)]
    for member in group:
        if not any(_holds(other @ exact, member) for other in others):
            others.append(member)
    return exact, np.array(others)


def _axes(name: str) -> list[tuple[int, tuple[float, float, float]]]:
    key = {"I": "I2"}.get(name.upper(), name.upper())
    if match := re.fullmatch(r"([CD])([1-9][0-9]?)", key):
        return [(int(match[2]), _Z), (2 if match[1] == "D" else 1, (1, 0, 0))]
    if key not in _AXES:
        raise UsageError(
            f"'{name}' is not a point group. Use C1 to C99, D1 to D99, T, O or I1 to I4."
        )
    return _AXES[key]


def _rotation(fold: int, axis: tuple[float, float, float]) -> FloatArray:
    cross = np.cross(np.eye(3), np.array(axis) / np.linalg.norm(axis))
    angle = 2 * np.pi / fold
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _holds(rotations: FloatArray, rotation: FloatArray) -> bool:
    return bool(np.abs(rotations - rotation).max(axis=(1, 2)).min() < 1e-6)
