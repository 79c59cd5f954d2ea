"""What `faintly evaluate` adds to the scores: lengths with units, a plot, and a summary to read."""

from collections.abc import Sequence
from pathlib import Path

from faintly.errors import UsageError, as_flags
from faintly.io.atomic import write_bytes
from faintly.io.coordinates.named_images import NamedImages, Shape
from faintly.io.coordinates.run_inputs import read_run_inputs
from faintly.io.coordinates.tracks import only_value
from faintly.model.length import Length
from faintly.model.words import counted
from faintly.workflows.convert.runs import check_outputs, image_finder
from faintly.workflows.evaluate.pipeline import Evaluation, evaluate


def evaluate_files(
    found: Path,
    truth: Path,
    *,
    within: str,
    border: str,
    pixel_size: float | None,
    images: Sequence[str],
    image_shape: Shape | None,
    plot: Path | None,
    overwrite: bool,
) -> Evaluation:
    """Score with typed lengths. `pixel_size` is in µm for lengths in µm, and else in Å."""
    if plot is not None and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"{plot}: a plot's name must end in .png, .svg or .pdf.")
    if overwrite and plot is None:
        raise UsageError("--overwrite applies only with --plot.")
    within_px, border_px = _distances_px([within, border], found, pixel_size)
    result = evaluate(
        found,
        truth,
        within_px=within_px,
        border_px=border_px,
        images=images,
        image_shape=image_shape,
        pixel_size_um=pixel_size if "um" in (_length(within).unit, _length(border).unit) else None,
    )
    if plot is not None:
        from faintly.report.precision_recall import draw_precision_recall

        names = result.labelled["micrograph"].unique() if plot.exists() else []
        seen = NamedImages(names, given=images, near=[found, truth], locate=image_finder(found))
        check_outputs([plot], filter(None, map(seen.path, names)), overwrite=overwrite)
        kind = plot.suffix.lower()[1:]
        write_bytes(
            plot, draw_precision_recall(result.curve, result.precision, result.recall, kind)
        )
    return result


def _length(text: str) -> Length:
    is_zero = text.lower() in ("0", "0px")
    return Length(0, 0, "px") if is_zero else Length.parse(text, bare_unit="px")


def _distances_px(texts: list[str], found: Path, pixel_size: float | None) -> list[float]:
    lengths = list(map(_length, texts))
    if any(length.low != length.high for length in lengths):
        raise UsageError("--within and --border take one length each, not a range.")
    physical = [length.unit for length in lengths if length.unit != "px"]
    if pixel_size is not None and not (physical and pixel_size > 0):
        raise UsageError(
            "--pixel-size must be above zero, and applies only to lengths in A or um. "
            "For a table in µm, give --within in um too."
        )
    unit = "um" if "um" in physical else "A"
    if physical and pixel_size is None and (run := read_run_inputs(found)) is not None:
        pixel_size_a = only_value(run, "pixel_size_a")
        pixel_size = pixel_size_a or only_value(run, "pixel_size_um")
        unit = "A" if pixel_size_a else "um"
        if pixel_size is None:
            raise UsageError(
                f"The inputs of {found} have no one pixel size. "
                "Give --pixel-size, or lengths in pixels such as 27px."
            )
    return [length.to_px(pixel_size, unit)[0] for length in lengths]  # type: ignore[arg-type]


def describe(result: Evaluation) -> str:
    figures = {
        "precision": result.precision,
        "recall": result.recall,
        "1 - precision": result.one_minus_precision,
        "false negative rate": result.false_negative_rate,
        "F1": result.f1,
        "RMS error (px)": result.rms_error_px,
        "average precision": result.average_precision,
        "best F1": result.best_f1,
        "  from a score of": result.best_threshold,
        "IDF1": result.idf1,
    }
    notes = list(map(as_flags, result.notes))
    # The sweep also ranks what was rejected as junk or at the edge, so it can fall short.
    if result.best_f1 is not None and result.best_f1 < result.f1:
        del figures["best F1"], figures["  from a score of"]
        notes.append("No cutoff on the score alone beats this F1.")
    if isbi := result.isbi:
        figures |= {
            "ISBI alpha": isbi.alpha,
            "ISBI beta": isbi.beta,
            "ISBI Jaccard, tracks": isbi.jaccard_tracks,
            "ISBI Jaccard, detections": isbi.jaccard_detections,
            "ISBI RMSE (px)": isbi.rmse_px,
        }
    border = f", less a border of {result.border_px:g} px" if result.border_px else ""
    scope = counted(result.images, "movie" if "frame" in result.labelled else "image")
    heading = (
        f"{result.hits} of {result.labels} labels hit by {result.found} positions, within "
        f"{result.within_px:g} px, in {scope}{border}"
    )
    lines = (f"{name:<26}{value:.3f}" for name, value in figures.items() if value is not None)
    return "\n".join([heading, *lines, *notes])
