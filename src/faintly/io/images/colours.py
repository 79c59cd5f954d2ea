"""Colour images: one picture in tints or in false colour, or a channel in each colour."""

from collections.abc import Iterator, Sequence

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in JPEG and video
_SAME_PICTURE_CORRELATION = 0.95
# How far colours may lie from a table, as a share of their size: compression gave up to 0.3 on
# the public movies, and two merged channels 0.45 or more.
_MOST_STRAY = 0.37
_LUMA_BIN, _FEWEST_IN_BIN, _NOISE_FLOOR = 8, 10, 30.0  # of 255, pixels, of 255
_SAMPLED_PX = 200_000
# In tables that get steadily brighter, a colour's luma keeps the order of the values.
_BRIGHTENING = ("viridis", "plasma", "inferno", "magma", "cividis", "hot", "afmhot")
_RAINBOWS = ("jet", "turbo", "nipy_spectral")
_FIJI_TABLES = {  # between black and white
    "Fire": ("#000060", "#3100a5", "#7a00e3", "#b8007a", "#e53905", "#ffea00"),
    "Cyan Hot": ("#00aaff",),
    "Magenta Hot": ("#ff00ff",),
    "Orange Hot": ("#ff8000",),
}


def without_alpha(pixels: AnyArray) -> AnyArray:
    """Return (y, x) grey values or (y, x, 3) colours."""
    if pixels.ndim == 2:
        return pixels
    return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]


def to_grey(pixels: AnyArray) -> AnyArray:
    """Return one (y, x) picture: grey as it is, false colour by its luma, and else the mean."""
    if pixels.ndim == 2:
        return pixels
    if is_grey(pixels):
        return np.ascontiguousarray(pixels[..., 0])
    colours = sample_of([pixels])
    return luma(pixels) if not is_tinted(colours) and is_false_colour(colours) else mean(pixels)


def sample_of(images: Sequence[AnyArray]) -> AnyArray:
    """Return (n, 3) colours from all over some (y, x, 3) images."""
    step = max(1, round((sum(image.size for image in images) / 3 / _SAMPLED_PX) ** 0.5))
    return np.concatenate([image[::step, ::step].reshape(-1, 3) for image in images])


def is_grey(colours: AnyArray) -> bool:
    return all(np.array_equal(colours[..., 0], colours[..., other]) for other in (1, 2))


def is_tinted(colours: AnyArray) -> bool:
    """Tell whether (n, 3) colours are all shades of one."""
    lit = colours.T[np.ptp(colours, axis=0) > 0]
    return len(lit) < 2 or bool(np.corrcoef(lit).min() > _SAME_PICTURE_CORRELATION)


def is_false_colour(colours: AnyArray) -> bool:
    """Tell whether (n, 3) colours follow a well-known table that gets steadily brighter."""
    if colours.dtype != np.uint8:
        return False
    bins = (luma(colours) // _LUMA_BIN).astype(int)
    filled = np.flatnonzero(np.bincount(bins) >= _FEWEST_IN_BIN)
    typical = np.array([np.median(colours[bins == number], axis=0) for number in filled])
    if len(typical) < 2:
        return False
    size = np.linalg.norm(typical, axis=1) + _NOISE_FLOOR
    strays = {
        name: (np.linalg.norm(typical[:, None] - table, axis=2).min(axis=1) / size).max()
        for name, table in _tables()
    }
    best = min(strays, key=strays.__getitem__)
    return best not in _RAINBOWS and strays[best] < _MOST_STRAY


def luma(colours: AnyArray) -> FloatArray:
    """Return the brightness of (..., 3) colours, which video keeps sharper than their hue."""
    return colours.astype(np.float32) @ _LUMA


def mean(colours: AnyArray) -> FloatArray:
    """Return the mean of (..., 3) colours. NumPy's own is slow along so short an axis."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return (red.astype(np.float32) + green + blue).astype(np.float32, copy=False) / 3


def _tables() -> Iterator[tuple[str, FloatArray]]:
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap

    tables = {name: colormaps[name] for name in (*_BRIGHTENING, *_RAINBOWS)}
    for name, between in _FIJI_TABLES.items():
        tables[name] = LinearSegmentedColormap.from_list(name, ["black", *between, "white"])
    return ((name, 255 * table(np.linspace(0, 1, 128))[:, :3]) for name, table in tables.items())
