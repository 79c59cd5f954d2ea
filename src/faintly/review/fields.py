"""Read the fields of the page's requests, and write those of the answers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from faintly.errors import InputError
from faintly.model.arrays import FloatArray

Fields = Mapping[str, Any]
Json = dict[str, Any]
_LARGEST_NUMBER = 1e7


class Refusal(InputError):
    """Why the review will not do something. It names no file, so a blind review may show it."""


class Picture(NamedTuple):
    content: bytes
    kind: str


Resources = Mapping[str, Callable[[Fields], Json | Picture]]


def numbers(asked: Fields, name: str, *shape: int) -> FloatArray:
    """Read a request's number, or its array of a given shape, in which -1 is any length."""
    try:
        values = np.array(asked.get(name), float)
        if values.ndim == len(shape) and values.size and (abs(values) < _LARGEST_NUMBER).all():
            return values.reshape(shape)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Refusal(f"The request has no usable {name}.")


def one_of(asked: Fields, name: str, *choices: Any) -> Any:
    """Read a request's field, which must be among `choices`."""
    if asked.get(name) not in choices:
        raise Refusal(f"The request has no usable {name}.")
    return asked.get(name)


def listed(values: Any, decimals: int) -> Any:
    """Return a number or nested lists of them for JSON, which has null but no NaN."""
    rounded = np.round(np.asarray(values, float), decimals)
    return np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()
