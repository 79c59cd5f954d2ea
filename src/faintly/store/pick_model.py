"""The model file: what a picker learnt, as JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.picking import METHODS, Appearance, Mask, PickModel
from faintly.store.versions import check_version

FORMAT_VERSION = 2
_LARGEST_BYTES = 64 * 2**20
# The lengths of the Fourier-Bessel expansions, and the number of features.
_PROFILE_TERMS, _VIEW_TERMS, _FEATURES = 9, 98, 7


def write_model(path: Path, model: PickModel) -> None:
    fields = {"format": "faintly model", "format_version": FORMAT_VERSION, **asdict(model)}
    path.write_text(json.dumps(fields, default=_short_list) + "\n", encoding="utf-8")


def _short_list(array: FloatArray) -> Any:
    """Write single precision with no more digits than it holds."""
    return array.astype(np.float32).astype(str).astype(float).tolist()


def read_model(path: Path) -> PickModel:
    """Read a model of this or any earlier version."""
    with _understanding(path):
        if path.stat().st_size > _LARGEST_BYTES:
            raise ValueError
        fields = json.loads(path.read_bytes())
        if fields["format"] != "faintly model":
            raise ValueError
    version = check_version(path, fields.get("format_version"), FORMAT_VERSION)
    with _understanding(path):
        return _model(_from_version_1(fields) if version == 1 else fields)


@contextmanager
def _understanding(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path}: not a model file, or a damaged one. Give a run's model.json."
        ) from None


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Keep the views and the limits on junk. What version 1 did not measure is left open."""
    if old := fields["appearance"]:
        unmeasured = dict.fromkeys(("peak_excess", "typical_features", "correction"))
        usual = {
            "mask": Mask(0.0, *old["junk_limits"]),
            "cutoff_log_odds": Appearance.cutoff_log_odds,
            "particles_per_excess": 1,
            "confirmed": True,
        }
        fields["appearance"] = old | unmeasured | usual | {"unwanted": old["decoys"]}
    return fields | {"doubts": [], "guided": False}


def _model(fields: dict[str, Any]) -> PickModel:
    diameter = Length.parse(str(Length(**fields["diameter"])), bare_unit="px")
    if fields["method"] not in METHODS:
        raise ValueError
    size = len(fields["templates"][0]) if fields["templates"] else 1
    return PickModel(
        method=fields["method"],
        diameter=diameter,
        bright=bool(fields["bright"]),
        threshold=float(fields["threshold"]),
        templates=_array(fields["templates"], len(fields["templates"]), size, size),
        appearance=fields["appearance"] and _appearance(fields["appearance"]),
        filter_scale=fields["filter_scale"] and float(fields["filter_scale"]),
        doubts=tuple(map(str, fields["doubts"])),
        guided=bool(fields["guided"]),
    )


def _appearance(fields: dict[str, Any]) -> Appearance:
    count, (dirt, fine, wide, foil) = len(fields["shares"]), fields["mask"]
    if all(fields["unwanted"]):
        raise ValueError
    return Appearance(
        profile=_array(fields["profile"], _PROFILE_TERMS),
        views=_array(fields["views"], count, _VIEW_TERMS),
        shares=_array(fields["shares"], count),
        unwanted=_array(fields["unwanted"], count) > 0,
        mask=Mask(float(dirt), float(fine), float(wide), bool(foil)),
        spacing=float(fields["spacing"]),
        typical_log_ratio=float(fields["typical_log_ratio"]),
        peak_excess=fields["peak_excess"] and float(fields["peak_excess"]),
        particles_per_excess=float(fields["particles_per_excess"]),
        typical_features=fields["typical_features"]
        and _array(fields["typical_features"], _FEATURES),
        correction=fields["correction"] and _array(fields["correction"], _FEATURES + 1),
        cutoff_log_odds=float(fields["cutoff_log_odds"]),
        confirmed=bool(fields["confirmed"]),
    )


def _array(values: Any, *shape: int) -> FloatArray:
    return np.asarray_chkfinite(values, np.float32).reshape(shape)
