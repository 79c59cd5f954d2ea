"""What `faintly evaluate` adds to the scores: lengths with units, and a summary to read."""

from pathlib import Path

from faintly.errors import UsageError
from faintly.io.coordinates.run_inputs import read_run_inputs
from faintly.io.coordinates.tracks import only_value
from faintly.model.length import Length
from faintly.model.words import counted
from faintly.workflows.evaluate.pipeline import Evaluation


def distances_px(texts: list[str], found: Path, pixel_size: float | None) -> list[float]:
    """Turn typed lengths into pixels. `pixel_size` is in µm for lengths in µm, and else in Å."""
    lengths = [
        Length(0, 0, "px") if text.lower() in ("0", "0px") else Length.parse(text, bare_unit="px")
        for text in texts
    ]
    if any(length.low != length.high for length in lengths):
        raise UsageError("--within and --border take one length each, not a range.")
    physical = [length.unit for length in lengths if length.unit != "px"]
    if pixel_size is not None and not (physical and pixel_size > 0):
        raise UsageError("--pixel-size must be above zero, and applies only to lengths in A or um.")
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
    return "\n".join([heading, *lines, *result.notes])
