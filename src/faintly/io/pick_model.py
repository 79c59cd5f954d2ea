"""The model file: what a picker learnt, as JSON."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.model.length import Length
from faintly.model.picking import PickModel

FORMAT_VERSION = 1


def write_model(path: Path, model: PickModel) -> None:
    values = {field.name: getattr(model, field.name) for field in fields(model)}
    values["diameter"] = vars(model.diameter)
    path.write_text(
        json.dumps({"format_version": FORMAT_VERSION, **values}, default=np.ndarray.tolist)
    )


def read_model(path: Path) -> PickModel:
    try:
        values = json.loads(path.read_bytes())
        values.pop("format_version")
        values["diameter"] = Length(**values["diameter"])
        return PickModel(
            **{k: np.array(v, np.float32) if isinstance(v, list) else v for k, v in values.items()}
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a model file ({error})") from None
