"""Reduce a stack to one plane a frame: choose its position, its channel and its z."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.io.images import colours
from faintly.io.images.stack import Stack
from faintly.model.arrays import AnyArray
from faintly.model.words import counted

Choice = str | int | None
_COLOURS = ("red", "green", "blue")
_PROJECTIONS = ("max", "mean")
_MOST_LISTED = 12


def choose(choice: Choice, count: int, names: tuple[str, ...], option: str, title: str) -> int:
    """Turn a name, or a number from 1, into an index. With several on offer, one must be chosen."""
    names = names if len(names) == count else ("",) * count
    typed = str(choice).strip().casefold()
    named = [index for index, name in enumerate(names) if name and name.casefold() == typed]
    if choice is None and count == 1:
        return 0
    if typed.isdecimal() and 1 <= int(typed) <= count:
        return int(typed) - 1
    if choice is not None and len(named) == 1:
        return named[0]
    listed = [f"{n} ({name})" if name else str(n) for n, name in enumerate(names[:_MOST_LISTED], 1)]
    offer = f"{counted(count, option)}: {', '.join(listed)}{', …' * (count > _MOST_LISTED)}"
    if choice is None:
        rainbow = " If they are one picture in rainbow colours, export it in grey." * (
            names == _COLOURS
        )
        raise InputError(f"{title}: has {offer}. Choose one with `{option}`.{rainbow}")
    raise InputError(f"{title}: `{option}={choice!r}` is not one of its {offer}.")


def without_z(stack: Stack, z: Choice, title: str) -> Stack:
    """Take one z plane, project them all, or read them as frames."""
    depth, frames = stack.sizes["Z"], stack.sizes["T"]
    typed = None if z is None else str(z).strip().casefold()
    if typed not in (None, "time", *_PROJECTIONS) and not str(typed).isdecimal():
        raise UsageError(f"`z` takes a plane's number from 1, max, mean or time, not '{z}'.")
    if depth == 1 and typed in (None, "1"):
        return stack
    if depth == 1 or (typed == "time" and frames > 1):
        raise InputError(
            f"{title}: has {frames} frames of {depth} z planes, so `z={z!r}` does not apply."
        )
    is_movie = frames == 1 and (stack.interval_s is not None or not stack.z_is_depth)
    if typed == "time" or (typed is None and is_movie):
        note = f"Read its {depth} z planes as frames. If they are depths, give `z='max'`."
        return _changed(stack, note, lambda t, c, _: stack.read(0, c, t), {"T": depth, "Z": 1})
    if typed is not None and typed.isdecimal():
        if not 0 <= (plane := int(typed) - 1) < depth:
            raise InputError(f"{title}: has z planes 1 to {depth}, and none numbered {typed}.")
        note = f"Read z plane {typed} of {depth}."
        return _changed(stack, note, lambda t, c, _: stack.read(t, c, plane), {"Z": 1})
    note = f"Read the {'mean' if typed == 'mean' else 'maximum'} projection of {depth} z planes."
    return _changed(stack, note, lambda t, c, _: _project(stack, t, c, typed == "mean"), {"Z": 1})


def colours_as_channels(stack: Stack, channel: Choice) -> Stack:
    """Make grey of colours that all show one picture, and channels of those that do not."""
    if (first := stack.read(0, 0, 0)).ndim == 2:
        return stack
    frames = stack.sizes["T"]
    later = (stack.read(time, 0, 0) for time in sorted({frames // 2, frames - 1} - {0}))
    sample = colours.sample_of([first, *later])
    if colours.is_grey(sample):
        return replace(stack, read=lambda t, c, z: stack.read(t, c, z)[..., 0])
    if stack.sizes["C"] > 1 or (channel is None and colours.is_tinted(sample)):
        note = "Read the mean of its colours."
        return _changed(stack, note, lambda t, c, z: colours.mean(stack.read(t, c, z)), {})
    if channel is None and colours.is_false_colour(sample):
        note = "Read its false colours by their brightness, which is not in proportion to light."
        return _changed(stack, note, lambda t, c, z: colours.luma(stack.read(t, c, z)), {})
    sizes = stack.sizes | {"C": len(_COLOURS)}
    return replace(
        stack,
        sizes=sizes,
        read=lambda t, c, z: stack.read(t, 0, z)[..., c],
        times=lambda _: stack.times(0),
        channels=_COLOURS,
    )


def _project(stack: Stack, time: int, channel: int, mean: bool) -> AnyArray:
    total = np.array(stack.read(time, channel, 0), np.float32 if mean else None)
    for z in range(1, stack.sizes["Z"]):
        (np.add if mean else np.fmax)(total, stack.read(time, channel, z), out=total)
    return total / stack.sizes["Z"] if mean else total


def _changed(
    stack: Stack, note: str, read: Callable[[int, int, int], AnyArray], sizes: dict[str, int]
) -> Stack:
    return replace(stack, sizes=stack.sizes | sizes, read=read, notes=(*stack.notes, note))
