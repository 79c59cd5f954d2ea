"""Bring found positions and labels into the same terms: names, frames and the way y runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.coordinates.conventions import in_our_terms
from faintly.io.coordinates.named_images import NamedImages, Shape
from faintly.io.coordinates.reader import read_as_written
from faintly.io.coordinates.run_inputs import read_run_inputs, shapes_of
from faintly.io.coordinates.tracks import CALIBRATION, only_value
from faintly.io.coordinates.typed_positions import Calibration
from faintly.io.names import match_names
from faintly.model.arrays import AnyArray
from faintly.model.words import first_of
from faintly.workflows.convert.runs import image_finder

Positions: TypeAlias = pd.DataFrame | AnyArray | Path | str


@dataclass(frozen=True, eq=False)
class Aligned:
    """Both tables, cut to what is labelled, with the same `micrograph` for the same image."""

    found: pd.DataFrame
    truth: pd.DataFrame
    images: NamedImages
    notes: tuple[str, ...]


def align(
    found: Positions,
    truth: Positions,
    *,
    images: Iterable[str | Path] = (),
    image_shape: Shape | Mapping[str, Shape] | None = None,
    pixel_size_um: float | None = None,
) -> Aligned:
    paths = [Path(side) for side in (found, truth) if isinstance(side, str | Path)]
    run = read_run_inputs(Path(found)) if isinstance(found, str | Path) else None
    known = [None if run is None else only_value(run, name) for name in CALIBRATION]
    given = Calibration(pixel_size_um or known[0], known[1])
    labels = positions_table(truth, "the labels", given)
    labels = labels[labels["kept"]] if "kept" in labels else labels
    if labels.empty:
        raise InputError(f"{_title(truth, 'The truth')}: has no labels.")
    if run is not None and "track" not in labels and (paths[0] / "spots.csv").is_file():
        found = paths[0] / "spots.csv"
    table = positions_table(found, "what was found", given)

    names = _found_names(table, run)
    matches = _match_images(labels, table, names, _title(truth, "The truth"))
    labels, notes = _without_absent(labels, matches, drop=run is not None)
    table = table[table["micrograph"].isin(matches.values())]
    if unlabelled := len(set(names) - set(matches.values())):
        notes.append(f"Left out, with no labels: {unlabelled} of {len(names)} images.")

    find = partial(
        NamedImages,
        given=list(images),
        near=paths,
        shapes=image_shape or shapes_of(run),
        locate=image_finder(paths[0]) if run is not None else lambda name: None,
    )
    if labels.attrs["convention"]:  # by its own names, which say whether RELION saw a TIFF
        by_label = find(labels["micrograph"].unique(), aliases=matches)
        labels = in_our_terms(labels, by_label)
        notes += by_label.notes
    labels = labels.assign(
        micrograph=labels["micrograph"].map(lambda name: matches.get(name, name))
    )
    finder = find(labels["micrograph"].unique(), aliases={ours: n for n, ours in matches.items()})
    table = in_our_terms(table, finder)
    notes += finder.notes
    table, labels = _labelled_frames(*_labelled_channels(table, labels))
    return Aligned(table.reset_index(drop=True), labels.reset_index(drop=True), finder, (*notes,))


def _title(side: Positions, otherwise: str) -> str:
    return str(side) if isinstance(side, str | Path) else otherwise


def positions_table(side: Positions, title: str, given: Calibration | None = None) -> pd.DataFrame:
    if isinstance(side, str | Path):
        return read_as_written(side, given)
    if not isinstance(side, pd.DataFrame):
        points = np.asarray(side, dtype=np.float64)
        if points.size and (points.ndim != 2 or points.shape[1] != 2):
            raise InputError(f"An array of {title} must be (n, 2), x and y, not {points.shape}.")
        side = pd.DataFrame(points.reshape(-1, 2), columns=["x", "y"])
    if not {"x", "y"} <= set(side) or not np.isfinite(side[["x", "y"]].to_numpy(float)).all():
        raise InputError(f"The table of {title} needs numbers in the columns x and y.")
    names = side.get("micrograph", side.get("movie"))
    table = side.assign(micrograph="" if names is None else names.astype(str))
    table = table.astype({"kept": bool}) if "kept" in table else table
    table.attrs = {"convention": None, "named": names is not None, "without_rows": []}
    return table


def _found_names(table: pd.DataFrame, run: pd.DataFrame | None) -> list[str]:
    if run is not None:
        return list(run.index)
    return [*table["micrograph"].unique(), *table.attrs["without_rows"]]


def _match_images(
    labels: pd.DataFrame, table: pd.DataFrame, names: list[str], title: str
) -> dict[str, str]:
    labelled = list(labels["micrograph"].unique())
    matches = match_names(labelled, names)
    if matches or not names:
        return matches
    if len(labelled) == len(names) == 1 and not (labels.attrs["named"] and table.attrs["named"]):
        return {labelled[0]: names[0]}
    if not labels.attrs["named"]:
        raise InputError(
            f"{title}: does not say which of the {len(names)} images it labels. "
            "Add a column micrograph or movie, or name the file after the image."
        )
    raise InputError(
        f"{title}: labels {first_of(labelled)}, but the results are for "
        f"{first_of([name or 'an image with no name' for name in names])}."
    )


def _without_absent(
    labels: pd.DataFrame, matches: dict[str, str], *, drop: bool
) -> tuple[pd.DataFrame, list[str]]:
    """A run lists what it looked at. In a bare table, an absent image is one with nothing found."""
    absent = [name for name in labels["micrograph"].unique() if name not in matches]
    if not absent:
        return labels, []
    which = f"{len(absent)} of the labelled images, such as {absent[0]}."
    if not drop:
        return labels, [f"All missed, as nothing was found there: {which}"]
    if not matches:
        raise InputError("The run finished none of the labelled images.")
    return labels[labels["micrograph"].isin(matches)], [f"Left out, as not in the run: {which}"]


def _labelled_channels(table: pd.DataFrame, labels: pd.DataFrame) -> list[pd.DataFrame]:
    table, labels = (
        side.assign(channel=side["channel"].astype(str)) if "channel" in side else side
        for side in (table, labels)
    )
    if "channel" in table and table["channel"].nunique() > 1:
        channels = sorted(table["channel"].unique())
        if "channel" not in labels or not labels["channel"].isin(channels).all():
            raise InputError(f"The labels need a column channel, with {' or '.join(channels)}.")
        return [table[table["channel"].isin(labels["channel"])], labels]
    return [table.drop(columns="channel", errors="ignore"), labels]


def _labelled_frames(table: pd.DataFrame, labels: pd.DataFrame) -> list[pd.DataFrame]:
    sides = [table, labels]
    if not any("frame" in side for side in sides):
        return sides
    if not all("frame" in side or side.empty for side in sides):
        with_frames, lacking = (table, "labels") if "frame" in table else (labels, "results")
        if with_frames["frame"].any():
            raise InputError(f"The {lacking} need a column frame, as the movie has several.")
    table, labels = (side if "frame" in side else side.assign(frame=0) for side in sides)
    places = [pd.MultiIndex.from_frame(side[["micrograph", "frame"]]) for side in (table, labels)]
    return [table[places[0].isin(places[1])], labels]
