"""Particles from a pick run: cut out with a box that suits them, and traced back to its images."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.relion.axes import relion_y
from faintly.io.relion.particle_writing import Extracted
from faintly.io.relion.particles import read_particles
from faintly.model.arrays import FloatArray
from faintly.model.classes import Alignment
from faintly.model.particles import Particles
from faintly.store.classes import TABLE
from faintly.store.pick_run import summary_of
from faintly.store.run import Run
from faintly.workflows.classify.pipeline import PIXEL_SIZE_SPREAD, SMALLEST_BOX_PX
from faintly.workflows.maps.extraction import (
    Picked,
    checked_micrographs,
    checked_size,
    extract_into,
)
from faintly.workflows.resumable import Progress

_BOX_DIAMETERS = 1.6
_USUAL_SIZE_PX = 80  # twice the detail that is aligned, with room to spare


@dataclass(frozen=True)
class Cutting:
    """How a pick run's particles are cut out. None leaves the choice to their diameter."""

    box_px: int | None = None
    scale_to_px: int | None = None
    accepted_only: bool = False

    def refuse_if_given(self) -> None:
        for name in (name for name, value in vars(self).items() if value not in (None, False)):
            raise UsageError(
                f"`{name}` applies only to a pick run, whose particles are yet to be cut."
            )


@dataclass(frozen=True, eq=False)
class PickedParticles:
    """A pick run's kept picks, with the box in its micrographs and the size that is shrunk to."""

    run: Run
    sources: list[Picked]
    box_px: int
    size_px: int

    @classmethod
    def open(cls, folder: Path, cutting: Cutting) -> "PickedParticles":
        run = Run.open(folder, "pick")
        sources = checked_micrographs(run, accepted_only=cutting.accepted_only)
        diameter_px = np.median([summary_of(entry).diameter_px for entry in run.done])
        box_px = cutting.box_px
        if box_px is None:
            box_px = max(2 * round(_BOX_DIAMETERS * diameter_px / 2), SMALLEST_BOX_PX)
        size_px = (
            min(box_px, _USUAL_SIZE_PX) if cutting.scale_to_px is None else cutting.scale_to_px
        )
        return cls(run, sources, box_px, checked_size(box_px, size_px))

    def content(self) -> str:
        """Return a hash of the picks."""
        parts = (s.name.encode(errors="replace") + s.picks.tobytes() for s in self.sources)
        return hashlib.sha256(b"".join(parts)).hexdigest()[:12]

    def extract(
        self,
        into: Run,
        folder: Path,
        pixel_size_a: float | None,
        workers: Workers,
        progress: Progress,
    ) -> tuple[Particles, list[Extracted]]:
        """Write the stacks and their table into a run, whose name in the table is `folder`."""
        stacks = extract_into(
            into,
            folder,
            self.run,
            self.sources,
            box_px=self.box_px,
            size_px=self.size_px,
            pixel_size_a=pixel_size_a,
            table=TABLE,
            workers=workers,
            progress=progress,
        )
        if not stacks:
            raise InputError(f"{self.run.folder}: no particles could be cut from its micrographs.")
        return read_particles(into.folder / TABLE, root=Path(), spread=PIXEL_SIZE_SPREAD), stacks

    def places(self, stacks: list[Extracted], alignment: Alignment) -> FloatArray:
        """Return each particle's recentred x and y, and its micrograph's height and width."""
        shapes = {source.name: source.shape for source in self.sources}
        ends = np.cumsum([len(stack.picks) for stack in stacks])[:-1]
        moves_px = np.split(alignment.origin_px * self.box_px / self.size_px, ends)
        rows = []
        for stack, move_px in zip(stacks, moves_px, strict=True):
            height, width = shapes[stack.source.name]
            # Windows are cut about whole pixels.
            x, y = np.clip(np.trunc(stack.picks[:, :2]) - move_px, 0, [width - 1, height - 1]).T
            y = relion_y(y, stack.source.name, height)
            rows.append(np.column_stack(np.broadcast_arrays(x, y, height, width)))
        return np.concatenate(rows)
