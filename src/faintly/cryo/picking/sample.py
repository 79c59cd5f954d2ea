"""The few micrographs that a picker learns from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from faintly.core.threads import Map
from faintly.cryo.picking.shrink import SMALLEST_DIAMETER_PX, Prepared, prepare_middle
from faintly.model.length import Length
from faintly.model.marks import Marks
from faintly.model.micrograph import Ctf, Micrograph

WHOLE_PX = 1e12  # more area than any sample has


@dataclass(frozen=True)
class Member:
    """One micrograph, which is read when wanted: ten large ones may not fit in memory."""

    read: Callable[[], Micrograph]
    shape: tuple[int, ...]
    pixel_size_a: float | None
    ctf: Ctf | None = None
    marks: Marks | None = None


@dataclass(frozen=True)
class Sample:
    """`each` maps a function over micrographs, perhaps on several threads.

    Marked micrographs take the place of others. `unguided` is the sample as it would have been.
    """

    members: Sequence[Member]
    bright: bool
    each: Map = map
    unguided: Sequence[Member] = ()

    def middles(self, diameter: Length, area_px: float) -> Iterator[Prepared]:
        """Yield the middle of each micrograph, with about `area_px` small pixels between them.

        Marked ones are yielded whole.
        """

        def middle(member: Member) -> Prepared:
            each_px = WHOLE_PX if member.marks else area_px / len(self.members)
            return prepare_middle(member.read(), diameter, bright=self.bright, area_px=each_px)

        return self.each(middle, self.members)

    @property
    def is_marked(self) -> bool:
        return any(member.marks for member in self.members)

    @property
    def marks(self) -> list[Marks]:
        """Each member's marks, which may be none at all."""
        return [member.marks or Marks(np.empty((0, 2))) for member in self.members]

    def unmarked(self) -> "Sample":
        members = [replace(member, marks=None) for member in self.unguided or self.members]
        return replace(self, members=members, unguided=())

    def held(self, count: int) -> "Sample":
        """Return the first few, which stay in memory once read."""
        members = [replace(member, read=cache(member.read)) for member in self.members[:count]]
        return replace(self, members=members, unguided=())

    def fits(self, diameter: Length) -> bool:
        return all(
            SMALLEST_DIAMETER_PX <= diameter.middle_px(member.pixel_size_a) <= min(member.shape) / 2
            for member in self.members
        )

    def shortest_side(self) -> Length:
        """Return the shortest side of any, in ångströms if every pixel size is known."""
        known = all(member.pixel_size_a for member in self.members)
        side = min(
            min(member.shape) * (member.pixel_size_a or 1 if known else 1)
            for member in self.members
        )
        return Length(side, side, "A" if known else "px")
