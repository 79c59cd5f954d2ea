"""How Fiji sees an image: the scale that it measures in, and the order of its planes."""

from dataclasses import dataclass, replace
from pathlib import Path

from faintly.io import files
from faintly.io.images.stacks import open_stack

_LARGEST_CM_AS_UM = 1e-4  # ImageJ turns finer pixels than this into µm


@dataclass(frozen=True)
class FijiView:
    """A pixel's width and height are in `unit`, and count from `origin_px`.

    A point's place in the stack runs over the `channels`, then z, and then time.
    """

    pixel: tuple[float, float] = (1.0, 1.0)
    unit: str = "pixel"
    origin_px: tuple[float, float] = (0.0, 0.0)
    channels: tuple[str, ...] = ("",)
    planes_per_frame: int = 1


def fiji_view(path: Path) -> FijiView:
    """Fiji opens most TIFFs by ImageJ's rules, and other files with their own size in µm."""
    with open_stack(path) as stack:
        count, (width, height) = stack.sizes["C"], stack.pixel_um
        view = FijiView(
            channels=stack.channels if len(stack.channels) == count else ("",) * count,
            # With no time axis, z stands for time.
            planes_per_frame=count * (stack.sizes["Z"] if stack.sizes["T"] > 1 else 1),
        )
    if files.suffix(path) in files.TIFF and (scaled := _by_its_tags(view, path)):
        return scaled
    return replace(view, pixel=(width, height or width), unit="micron") if width else view


def _by_its_tags(view: FijiView, path: Path) -> FijiView | None:
    """ImageJ believes any resolution but 72 dpi, even a printer's."""
    import tifffile

    from faintly.io.images.tiff_metadata import resolution_steps

    with files.reading(path, "TIFF"), tifffile.TiffFile(path) as file:
        if file.is_ome or file.is_lsm:
            return None
        page, tags = file.pages.first, file.imagej_metadata or {}
        width, height = resolution_steps(page)
        unit = tags.get("unit") or {1: " ", 2: "inch", 3: "cm"}.get(page.tags.valueof(296))
        view = replace(view, origin_px=(tags.get("xorigin", 0), tags.get("yorigin", 0)))
    if not (width and unit) or (unit, width) in ((" ", 1), ("inch", 1 / 72)):
        return view
    if unit == "cm" and width <= _LARGEST_CM_AS_UM:
        width, height, unit = width * 1e4, height * 1e4, "um"
    unit = "micron" if unit in ("um", "µm", "\\u00B5m") else str(unit)
    return replace(view, pixel=(width, height or width), unit=unit)
