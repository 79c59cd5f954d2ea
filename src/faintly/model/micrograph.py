"""A micrograph, what is known of it before it is read, and its shrunken copy."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from faintly.model.arrays import AnyArray, FloatArray


@dataclass(frozen=True)
class Ctf:
    """A contrast transfer function in RELION's convention: defocus is positive under focus."""

    defocus_u_a: float
    defocus_v_a: float
    angle_deg: float = 0.0
    voltage_kv: float = 300.0
    cs_mm: float = 2.7
    amplitude_contrast: float = 0.1
    phase_shift_deg: float = 0.0

    @property
    def defocus_a(self) -> float:
        return (self.defocus_u_a + self.defocus_v_a) / 2


@dataclass(frozen=True)
class MicrographSource:
    """Where a micrograph is. `name` is the path as the user gave it."""

    name: str
    path: Path
    pixel_size_a: float | None = None
    ctf: Ctf | None = None
    ctf_resolution_a: float | None = None
    optics_group: int = 1

    def lot(self) -> tuple[bytes, str]:
        """Order micrographs at random, but the same whatever their order or folder."""
        return hashlib.sha256(self.path.stem.encode(errors="replace")).digest(), self.name


@dataclass(frozen=True, eq=False)
class Micrograph:
    """A (y, x) image in its stored type."""

    pixels: AnyArray
    pixel_size_a: float | None = None


@dataclass(frozen=True, eq=False)
class SmallImage:
    """A shrunken (y, x) copy. Its pixel [0, 0] covers the original's first `step_px` pixels."""

    pixels: FloatArray
    step_px: float
    full_shape: tuple[int, int]

    def to_full(self, small_px: FloatArray) -> FloatArray:
        """Turn x or y in this copy into x or y in the original."""
        return (small_px + 0.5) * self.step_px - 0.5

    def to_small(self, full_px: FloatArray) -> FloatArray:
        """Turn x or y in the original into x or y in this copy."""
        return (full_px + 0.5) / self.step_px - 0.5
