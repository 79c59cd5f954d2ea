"""Between our terms and those of programs whose numbers depend on the image.

RELION, EMAN2 and crYOLO count y from the last row in some formats. ImageJ places a point by its
plane in the whole stack, and measures in the image's own unit.
"""

from pathlib import PurePath

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files
from faintly.io.coordinates.named_images import NamedImages
from faintly.io.relion.axes import relion_flips

RELION, EMAN, IMAGEJ_POINTS, IMAGEJ_TABLE = "RELION", "EMAN2", "ImageJ points", "ImageJ table"
BY_SUFFIX = {".star": RELION, ".box": EMAN, ".cbox": EMAN}


def flips(convention: str | None, image: str) -> bool:
    """EMAN2 reads TIFF, PNG and DM from the last row up, and crYOLO boxes TIFF, PNG and JPEG so."""
    if convention == EMAN:
        return PurePath(image).suffix.lower() in (*files.TIFF, *files.PICTURE, *files.DM)
    return convention == RELION and relion_flips(image)


def in_our_terms(table: pd.DataFrame, images: NamedImages) -> pd.DataFrame:
    """Turn a table from `read_as_written` into pixels and frames of the images as stored."""
    convention = table.attrs["convention"]
    if convention in (IMAGEJ_POINTS, IMAGEJ_TABLE) and len(table):
        parts = table.groupby("micrograph", sort=False)
        turn = _from_stack_index if convention == IMAGEJ_POINTS else _from_measurements
        turned = pd.concat([turn(part, str(name), images) for name, part in parts]).sort_index()
        turned.attrs = table.attrs
        return turned
    return across_flip(table, convention, images)


def across_flip(table: pd.DataFrame, convention: str | None, images: NamedImages) -> pd.DataFrame:
    """Turn a program's y into ours, or ours into the program's."""
    if convention not in (RELION, EMAN):
        return table
    y = table["y"].to_numpy(copy=True)
    for name, rows in table.groupby("micrograph").indices.items():
        if flips(convention, images.full_name(str(name))):
            height_px, _ = images.shape(str(name), f"because {convention} reads it upside down")
            y[rows] = height_px - 1 - y[rows]
    return table.assign(y=y)


def _from_stack_index(table: pd.DataFrame, name: str, images: NamedImages) -> pd.DataFrame:
    planes = table["plane"].to_numpy()
    view = images.fiji_view(name) if (planes > 0).any() else None
    if view is None and (planes > 0).any():
        steps = np.diff(np.unique(planes[planes >= 0]))
        if len(steps) > 1 and (step := np.gcd.reduce(steps)) > 1:
            raise InputError(
                f"{name}: its points lie only on one plane in {step}, as if the movie had several "
                "channels or z planes, and the movie was not found. Put it beside the file, under "
                "the same name, or give `images`."
            )
        images.assume(name, "its points are taken to lie on a movie of one channel and one z plane")
    frames = planes // (view.planes_per_frame if view else 1)
    return table.assign(frame=np.where(planes < 0, table["frame"], frames)).drop(columns="plane")


def _from_measurements(table: pd.DataFrame, name: str, images: NamedImages) -> pd.DataFrame:
    view, xy = images.fiji_view(name), table[["x", "y"]].to_numpy()
    if view is None and (xy % 0.5).any():
        raise InputError(
            f"{name}: is ImageJ's table of measurements, which are in its image's own unit, and "
            "the image was not found. Give `images`, or name the columns x_px and y_px if they "
            "are in pixels."
        )
    if view is not None:
        xy = xy / view.pixel + view.origin_px
    # A point's whole numbers are the centres of pixels, but an area's are their corners.
    is_area = pd.to_numeric(table.reindex(columns=["area"])["area"], errors="coerce") > 0
    x, y = (xy - 0.5 * is_area.to_numpy()[:, None]).T
    return table.assign(x=x, y=y)
