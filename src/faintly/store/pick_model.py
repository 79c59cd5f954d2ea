"""The model file: what a picker learnt, as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.picking import METHODS, Appearance, PickModel
from faintly.store.run import other_version

FORMAT_VERSION = 1
_LARGEST_BYTES = 64 * 2**20
# The lengths of version 1's Fourier-Bessel expansions.
_PROFILE_TERMS, _VIEW_TERMS = 9, 98


def write_model(path: Path, model: PickModel) -> None:
    fields = {"format": "faintly model", "format_version": FORMAT_VERSION, **asdict(model)}
    path.write_text(json.dumps(fields, default=_short_list) + "\n", encoding="utf-8")


def _short_list(array: FloatArray) -> Any:
    """Write single precision with no more digits than it holds."""
    return array.astype(np.float32).astype(str).astype(float).tolist()


def read_model(path: Path) -> PickModel:
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise ValueError
        fields = json.loads(path.read_bytes())
        if fields["format"] != "faintly model":
            raise ValueError
        if (version := fields["format_version"]) == FORMAT_VERSION:
            return _model(fields)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path}: not a model file, or a damaged one. Give a run's model.json."
        ) from None
    raise other_version(path, version, FORMAT_VERSION)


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
    )


def _appearance(fields: dict[str, Any]) -> Appearance:
    count = len(fields["shares"])
    return Appearance(
        profile=_array(fields["profile"], _PROFILE_TERMS),
        views=_array(fields["views"], count, _VIEW_TERMS),
        shares=_array(fields["shares"], count),
        decoys=_array(fields["decoys"], count) > 0,
        junk_limits=_array(fields["junk_limits"], 2),
        spacing=float(fields["spacing"]),
        typical_log_ratio=float(fields["typical_log_ratio"]),
        typical_lopsidedness=float(fields["typical_lopsidedness"]),
    )


def _array(values: Any, *shape: int) -> FloatArray:
    return np.asarray_chkfinite(values, np.float32).reshape(shape)
