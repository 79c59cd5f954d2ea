"""Learn from a sample of micrographs, then pick each."""

from collections.abc import Sequence
from pathlib import Path

from faintly.cryo.picker import pick_micrograph
from faintly.cryo.shrink import prepare
from faintly.errors import InputError, UsageError
from faintly.io.micrographs import read_micrograph
from faintly.model.arrays import FloatArray
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings


def check_settings(settings: PickSettings, *, references: bool, model: bool) -> None:
    if settings.diameter is None and not model:
        raise UsageError("Give --diameter.")


def sample_size(settings: PickSettings) -> int:
    return 8 if settings.method == "auto" else 0


def learn(
    sources: Sequence[MicrographSource], settings: PickSettings, references: Path | None = None
) -> PickModel:
    assert settings.diameter is not None
    return PickModel(settings.method, settings.diameter, settings.bright, 1.0)


def describe(model: PickModel) -> str:
    return f"Diameter {model.diameter}, cutoff {model.threshold:.2f}."


def _read(source: MicrographSource) -> Micrograph:
    micrograph = read_micrograph(source.path)
    return Micrograph(micrograph.pixels, source.pixel_size_a or micrograph.pixel_size_a)


def pick_one(source: MicrographSource, model: PickModel, settings: PickSettings) -> Candidates:
    micrograph = _read(source)
    try:
        return pick_micrograph(micrograph, model, settings)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None


def candidates_at(
    source: MicrographSource,
    x: FloatArray,
    y: FloatArray,
    score: FloatArray,
    settings: PickSettings,
) -> Candidates:
    import numpy as np

    micrograph = _read(source)
    assert settings.diameter is not None
    diameter_px = sum(settings.diameter.to_px(micrograph.pixel_size_a, "A")) / 2
    prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=settings.bright)
    order = np.argsort(-score, kind="stable")
    reason = np.zeros(len(x), np.uint8)
    return Candidates(
        x[order], y[order], score[order], reason, diameter_px, prepared.image, prepared.blank
    )
