"""Learn from a sample of micrographs, then pick each."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faintly.core.mapped import read_only_map
from faintly.cryo.picking.modelling import learn_model
from faintly.cryo.picking.picker import pick_micrograph
from faintly.cryo.picking.sample import Member, Sample
from faintly.cryo.picking.shrink import check_usable, prepare
from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.images import mrc
from faintly.io.images.micrographs import read_micrograph
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import METHODS, Candidates, PickModel, PickSettings
from faintly.model.words import counted

if TYPE_CHECKING:
    from faintly.cryo.picking.references import References

Reader = Callable[[MicrographSource], Micrograph]

_MOST_TRIED = 100
_HELD_BYTES = 100 * 2**20  # a K3 image in float32
_MOST_REFERENCES = 200


def check_settings(settings: PickSettings, *, references: bool, model: bool) -> None:
    """Refuse values out of range, and options that would have no effect."""
    method = settings.method
    if method not in METHODS:
        raise UsageError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    if model:
        fixed = {
            "--diameter": settings.diameter is not None,
            "--bright": settings.bright,
            "--method": method != "auto",
            "--filter-scale": settings.filter_scale is not None,
            "--references": references,
        }
        for option in filter(fixed.get, fixed):
            raise UsageError(f"{option} does not apply with --model, which has its own.")
    if references != (method == "template"):
        raise UsageError(
            f"--references does not apply to --method {method}. Add --method template."
            if references
            else "--method template needs --references: 2D images or a 3D map."
        )
    if settings.filter_scale is not None and not method.startswith("dog"):
        raise UsageError(f"--filter-scale does not apply to --method {method}, only to doglfc.")
    _check_range("--filter-scale", settings.filter_scale, 0.1, 3)
    _check_range("--overlap", settings.overlap, 0, 1)
    _check_range("--max-picks", settings.max_picks, 1, math.inf)
    _check_range("--threshold", settings.threshold, -math.inf, math.inf)


def _check_range(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not (math.isfinite(value) and low <= value <= high):
        raise UsageError(f"{option} must be a number from {low:g} to {high:g}, not {value:g}.")


def sample_size(settings: PickSettings) -> int:
    """Return how many micrographs are learnt from."""
    return 10 if settings.method == "auto" or settings.diameter is None else 4


def read_source(source: MicrographSource) -> Micrograph:
    micrograph = read_micrograph(source.path)
    return Micrograph(micrograph.pixels, source.pixel_size_a or micrograph.pixel_size_a)


class Decoded:
    """Keeps the sample's compressed micrographs, which learning reads often and picking again."""

    def __init__(self, read: Reader = read_source) -> None:
        self._read, self._held = read, dict[MicrographSource, Micrograph]()

    def read(self, source: MicrographSource) -> Micrograph:
        micrograph = self._held.get(source) or self._read(source)
        if micrograph.pixels.nbytes <= _HELD_BYTES and read_only_map(micrograph.pixels) is None:
            self._held[source] = micrograph
        return micrograph

    def take(self, source: MicrographSource) -> Micrograph:
        """Read a micrograph for the last time."""
        return self._held.pop(source, None) or self._read(source)

    def drop(self, source: MicrographSource) -> None:
        self._held.pop(source, None)


def learn(
    sources: Sequence[MicrographSource],
    settings: PickSettings,
    references: Path | AnyArray | None = None,
    decoded: Decoded | None = None,
) -> PickModel:
    """Learn from a sample that depends on the files' names, and not on their order."""
    prepared = None if references is None else _references(references)
    decoded, members, failures = decoded or Decoded(), [], []
    for source in sorted(sources, key=MicrographSource.lot)[:_MOST_TRIED]:
        try:
            members.append(_member(source, settings, decoded.read))
        except InputError as error:
            decoded.drop(source)
            failures.append(error)
        if len(members) == sample_size(settings):
            break
    if not members:
        raise failures[0]
    return learn_model(Sample(members, settings.bright), settings, prepared)


def check_source(source: MicrographSource, settings: PickSettings) -> None:
    """Raise the InputError, if any, that keeps a micrograph from being learnt from."""
    _member(source, settings, read_source)


def _member(source: MicrographSource, settings: PickSettings, read: Reader) -> Member:
    micrograph = read(source)
    with _naming(source.name):
        given = settings.diameter
        check_usable(micrograph.pixels, given.middle_px(micrograph.pixel_size_a) if given else None)
    return Member(
        partial(read, source), micrograph.pixels.shape, micrograph.pixel_size_a, source.ctf
    )


def _references(given: Path | AnyArray) -> "References":
    """Take a cube as a map, unless its name says that it is a stack."""
    from faintly.cryo.picking.references import from_images, from_map

    is_stack, pixel_size_a = False, None
    if not isinstance(given, Path):
        images = given[None] if given.ndim == 2 else given
    elif files.suffix(given) in (".png", ".jpg", ".jpeg", ".tif", ".tiff"):
        from faintly.io.images.movies import read_movie

        images, is_stack = read_movie(given, z="time").frames[:], True
    else:
        images, pixel_size_a = mrc.read_stack(given)
        is_stack = files.suffix(given) in (".mrcs", ".stk")
    is_map = not is_stack and len(set(images.shape)) == 1
    if is_map and isinstance(given, Path):
        images = mrc.read_map(given)[0]
    with _naming(str(given) if isinstance(given, Path) else "references"):
        if is_map:
            return from_map(images.astype(np.float32), pixel_size_a)
        if len(images) > _MOST_REFERENCES:
            raise InputError(f"Holds {len(images)} images, and the limit is {_MOST_REFERENCES}.")
        return from_images(np.asarray(images, np.float32), pixel_size_a)


def describe(model: PickModel) -> str:
    """Say what was learnt."""
    contrast = "bright" if model.bright else "dark"
    if not model.found_particles:
        return (
            f"Found no particles: nothing {contrast} in the sample stands out from the noise. "
            "If you can see some, check --diameter and --bright."
        )
    if model.appearance is None:
        templates = f", {len(model.templates)} templates" if len(model.templates) else ""
        return (
            f"{model.method}: diameter {model.diameter}{templates}, cutoff {model.threshold:.3g}."
        )
    shares = ", ".join(f"{share:.0%}" for share in np.sort(model.appearance.particle_shares)[::-1])
    return (
        f"Learnt {counted(len(model.templates), 'view')} ({shares}) of a "
        f"{contrast} particle, at a working diameter of {model.diameter}. A typical one stands "
        f"{math.sqrt(2 * model.appearance.typical_log_ratio):.1f} deviations above the noise."
    )


def pick_one(
    source: MicrographSource, model: PickModel, settings: PickSettings, read: Reader = read_source
) -> Candidates:
    micrograph = read(source)
    with _naming(source.name):
        return pick_micrograph(micrograph, model, settings, source.ctf)


def candidates_at(
    source: MicrographSource,
    x: FloatArray,
    y: FloatArray,
    score: FloatArray,
    settings: PickSettings,
    read: Reader = read_source,
) -> Candidates:
    """Take another picker's coordinates as one micrograph's candidates, all of them kept."""
    if settings.diameter is None:
        raise UsageError("Ranking another picker's coordinates needs --diameter.")
    micrograph = read(source)
    with _naming(source.name):
        diameter_px = settings.diameter.middle_px(micrograph.pixel_size_a)
        prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=settings.bright)
    order = np.argsort(-score, kind="stable")
    kept = np.zeros(len(x), np.uint8)
    return Candidates(
        x[order], y[order], score[order], kept, diameter_px, prepared.image, prepared.blank
    )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
