"""`faintly compare`: write a comparison's tables, figures and words into the run."""

import re
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.atomic import write_bytes
from faintly.io.tables.workbook import workbook_bytes
from faintly.io.tables.writing import csv_text
from faintly.model.comparison import Comparison
from faintly.report.comparison import comparison_figure, own_words
from faintly.report.comparison_page import comparison_report
from faintly.report.comparison_supplements import distance_figure, sensitivity_figure
from faintly.report.comparison_workbook import workbook_sheets
from faintly.report.methods import Provenance, findings, methods_text
from faintly.report.page import REPORT
from faintly.report.style import fonts_for
from faintly.store.corrections import read_log
from faintly.store.movie_run import has_pixels, load_measuring, summary_of
from faintly.store.run import STORE, Run
from faintly.workflows.compare.pipeline import compare
from faintly.workflows.resumable import Progress
from faintly.workflows.track.report import record_comparison

_TESTS = ("statistics", "effects", "cotransport", "sensitivity")
_SOURCE_DATA = ("groups", "animals", "movies", "tracks", "distances")
_ALWAYS_WRITTEN = ("statistics", "tracks")


def compare_run(
    folder: Path, samples: Path, *, name: str = "comparison", progress: Progress, **options: Any
) -> Comparison:
    """Compare with `compare`'s options, and write the results to the run's folder `name`."""
    taken = (STORE, "kymographs", "corrections")
    if not re.fullmatch(r"\w[\w -]{0,60}(?<! )", name) or name.casefold() in taken:
        raise UsageError(f"--name '{name}' must be a new folder's plain name, such as by-sex.")
    with Run.edit(folder, "track") as run:
        progress.begin("Comparing")
        result = compare(run, samples, **options)
        files = {f"{name}/{file}": content for file, content in _files(run, result).items()}
        run.claim(files)
        for file, content in files.items():
            write_bytes(run.folder / file, content)
        run.remove([file for file in run.made if file.startswith(f"{name}/") and file not in files])
        settings = {"samples": samples, **options, "thresholds": str(result.definitions)}
        record_comparison(run, name, settings)
    lines = [*result.notes, *result.evened, f"Thresholds: {result.definitions}.", *findings(result)]
    if unprintable := fonts_for(own_words(result))[1]:
        lines.append(
            f"No font here has the characters {unprintable}, so only the SVG figures show them. "
            "Install one, such as Noto Sans, and delete Matplotlib's font cache."
        )
    for line in lines:
        progress.note(line)
    progress.note(f"The figure, its source data and its methods are in {folder / name}.")
    return result


def _files(run: Run, result: Comparison) -> dict[str, bytes]:
    methods = methods_text(result, _provenance(run, result))
    texts = {
        f"{'source-data/' * (table in _SOURCE_DATA)}{table}.csv": csv_text(getattr(result, table))
        for table in (*_TESTS, *_SOURCE_DATA)
        if table in _ALWAYS_WRITTEN or len(getattr(result, table))
    }
    texts["methods.txt"] = methods
    files = {file: text.encode(errors="surrogateescape") for file, text in texts.items()}
    files["comparison.xlsx"] = workbook_bytes(workbook_sheets(result, methods))
    for stem, draw, table in (
        ("figure", comparison_figure, result.animals),
        ("sensitivity", sensitivity_figure, result.sensitivity),
        ("distances", distance_figure, result.distances),
    ):
        if len(table):
            files |= {f"{stem}.{kind}": content for kind, content in draw(result).items()}
    return files | {REPORT: comparison_report(run.folder.resolve().name, result, files)}


def _provenance(run: Run, result: Comparison) -> Provenance:
    movies = set(result.movies["movie"])
    summaries = [summary_of(run.journal[name]) for name in movies]
    return Provenance(
        run.settings,
        imported=not any(has_pixels(run.journal[name]) for name in movies),
        drawn=bool(load_measuring(run).drawn),
        corrected=len(read_log(run).by_input().keys() & movies),
        by_network=not any("binning" in summary.channels[0].estimates for summary in summaries),
    )
