"""Score picks, spots or tracks against labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.core.matching import Pairs, match_best_first, pairs_within
from faintly.core.scores import Curve, precision_recall, ratio
from faintly.core.track_scores import IsbiScores, Tracks, identity_f1, isbi_scores
from faintly.errors import InputError, UsageError
from faintly.io.coordinates.named_images import Shape
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.workflows.evaluate.labels import Aligned, Positions, align

_SUMMARY = (
    *("within_px", "border_px", "images", "labels", "found", "hits", "precision", "recall"),
    *("one_minus_precision", "false_negative_rate", "f1", "rms_error_px", "average_precision"),
    *("best_f1", "best_threshold", "idf1"),
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores pooled over the labelled images. Those at one cutoff are for the kept rows.

    `matches` has the rows that were scored, and `labelled` the labels, each with a column `hit`.
    `curve` and what comes from it are None without scores; `idf1` and `isbi`, without tracks.
    """

    within_px: float
    border_px: float
    matches: pd.DataFrame
    labelled: pd.DataFrame
    curve: Curve | None
    idf1: float | None = None
    isbi: IsbiScores | None = None
    notes: tuple[str, ...] = ()

    @property
    def images(self) -> int:
        return self.labelled["micrograph"].nunique()

    @property
    def labels(self) -> int:
        return len(self.labelled)

    @property
    def found(self) -> int:
        return len(self.matches)

    @property
    def hits(self) -> int:
        return int(self.matches["hit"].sum())

    @property
    def precision(self) -> float:
        return ratio(self.hits, self.found)

    @property
    def recall(self) -> float:
        return ratio(self.hits, self.labels)

    @property
    def one_minus_precision(self) -> float:
        return 1 - self.precision

    @property
    def false_negative_rate(self) -> float:
        return 1 - self.recall

    @property
    def f1(self) -> float:
        return ratio(2 * self.hits, self.found + self.labels)

    @property
    def rms_error_px(self) -> float | None:
        return math.sqrt((self.matches["error_px"] ** 2).mean()) if self.hits else None

    @property
    def average_precision(self) -> float | None:
        return self.curve.average_precision if self.curve else None

    @property
    def best_f1(self) -> float | None:
        return float(self.curve.f1.max(initial=0)) if self.curve else None

    @property
    def best_threshold(self) -> float | None:
        if self.curve is None or not self.best_f1:
            return None
        threshold = float(self.curve.thresholds[self.curve.f1.argmax()])
        return threshold if math.isfinite(threshold) else None

    @property
    def by_image(self) -> pd.DataFrame:
        """Labels, kept positions and hits for each image or movie."""
        table = self.labelled.groupby("micrograph")["hit"].agg(labels="size", hits="sum")
        table.insert(1, "found", self.matches.groupby("micrograph").size())
        return table.fillna(0).astype(int).rename_axis("image").reset_index()

    def summary(self) -> dict[str, Any]:
        """Return every figure, in types that JSON holds."""
        return {name: getattr(self, name) for name in _SUMMARY} | {
            "isbi": self.isbi and asdict(self.isbi),
            "by_image": self.by_image.to_dict("records"),
            "notes": list(self.notes),
        }


def evaluate(
    found: Positions,
    truth: Positions,
    *,
    within_px: float,
    border_px: float = 0.0,
    image_shape: Shape | Mapping[str, Shape] | None = None,
    images: str | Path | Iterable[str | Path] = (),
    pixel_size_um: float | None = None,
) -> Evaluation:
    """Match positions to labels one to one, best score first, in the labelled images and frames.

    Parameters
    ----------
    found, truth
        Each is a table with x and y in pixels (and any of micrograph or movie, frame, track, score
        and kept), an (n, 2) array of x and y, or the path of a run or of coordinates in any format.
    within_px
        How close a position must be to a label. A quarter of the diameter is usual for picks.
    border_px
        After matching, labels this near an edge are left out, with their matches and the unmatched
        positions there.
    image_shape
        The images' (height, width), or a mapping from each one's name to that. A border and some
        formats need it, and it is otherwise taken from the run or from the images.
    images
        Files, folders, globs or lists of the images, where they are not beside the tables.
    pixel_size_um
        For a table whose positions are in µm. By default it is the run's.

    Returns
    -------
    Evaluation
        `precision`, `recall`, `f1` and `rms_error_px` are for the kept rows. With scores it has
        `average_precision`, `best_f1` and `curve`; with tracks, `idf1` and `isbi`. `matches` is the
        scored rows with `hit` and `error_px`, `labelled` the labels with `hit`, and `by_image` has
        the columns image, labels, found and hits.

    Examples
    --------
    >>> found = pd.DataFrame({"x": [11, 90], "y": [20, 20], "score": [0.9, 0.4]})
    >>> result = faintly.evaluate(found, np.array([[10, 20]]), within_px=3)
    >>> result.precision, result.recall, result.average_precision
    (0.5, 1.0, 1.0)
    """
    if not (0 < within_px < 1e6 and 0 <= border_px < 1e6):
        raise UsageError("`within_px` must be above zero, and `border_px` zero or more.")
    images = [images] if isinstance(images, str | Path) else images
    both = align(found, truth, images=images, image_shape=image_shape, pixel_size_um=pixel_size_um)
    table, labels = both.found, both.truth
    pairs = _pairs(table, labels, within_px)
    found_inside, label_inside = (_inside(side, both, border_px) for side in (table, labels))
    if not label_inside.any():
        raise InputError(f"A border of {border_px:g} px leaves no labels to score.")
    scores, curve = _scores(table), None
    if np.isfinite(scores).any() or table.empty:
        label = match_best_first(pairs, scores)
        counted = np.where(label >= 0, label_inside[label], found_inside)
        curve = precision_recall(scores[counted], label[counted] >= 0, int(label_inside.sum()))

    kept = table["kept"].to_numpy(bool) if "kept" in table else np.ones(len(table), bool)
    label = match_best_first(pairs.where(kept[pairs.found]), scores)
    counted = kept & np.where(label >= 0, label_inside[label], found_inside)
    errors_px = np.where(label >= 0, np.hypot(*(_xy(table) - _xy(labels)[label]).T), np.nan)
    matches = table.assign(hit=label >= 0, error_px=errors_px)[counted]
    labelled = labels.assign(hit=np.isin(labels.index, label))[label_inside]
    tracked = "track" in matches and "track" in labelled and "frame" in labelled
    pairs = pairs.among(counted, label_inside)
    idf1, isbi = _track_scores(matches, labelled, pairs, within_px) if tracked else (None, None)
    return Evaluation(within_px, border_px, matches, labelled, curve, idf1, isbi, both.notes)


def _xy(table: pd.DataFrame) -> FloatArray:
    return table[["x", "y"]].to_numpy(np.float64)


def _scores(table: pd.DataFrame) -> FloatArray:
    """A row with no score, such as a position bridged over a gap, ranks last."""
    scores = table.reindex(columns=["score"])["score"].to_numpy(np.float64)
    return np.where(np.isnan(scores), -np.inf, scores)


def _numbered(table: pd.DataFrame, *columns: str) -> IntArray:
    """Number the distinct values of some columns from 0, in their sorted order."""
    return table.groupby([name for name in columns if name in table]).ngroup().to_numpy(np.int64)


def _planes(table: pd.DataFrame, labels: pd.DataFrame) -> list[IntArray]:
    """Number the labelled images, channels and frames, the same on both sides."""
    columns = [
        name for name in ("micrograph", "channel", "frame") if name in table and name in labels
    ]
    both = pd.concat([table[columns], labels[columns]])
    return np.split(_numbered(both, *columns), [len(table)])


def _pairs(table: pd.DataFrame, labels: pd.DataFrame, within_px: float) -> Pairs:
    found_plane, label_plane = _planes(table, labels)
    return pairs_within(_xy(table), found_plane, _xy(labels), label_plane, within_px)


def _inside(table: pd.DataFrame, both: Aligned, border_px: float) -> BoolArray:
    inside, xy = np.ones(len(table), bool), _xy(table)
    for name, rows in table.groupby("micrograph").indices.items() if border_px else ():
        height, width = both.images.shape(str(name), "to leave out a border")
        to_edge = np.minimum(xy[rows], (width, height) - xy[rows])
        inside[rows] = to_edge.min(axis=1) >= border_px
    return inside


def _track_scores(
    table: pd.DataFrame, labels: pd.DataFrame, pairs: Pairs, within_px: float
) -> tuple[float, IsbiScores]:
    found, labelled = (
        Tracks(_numbered(side, "micrograph", "channel", "track"), plane)
        for side, plane in zip((table, labels), _planes(table, labels), strict=True)
    )
    return identity_f1(pairs, found, labelled), isbi_scores(pairs, found, labelled, within_px)
