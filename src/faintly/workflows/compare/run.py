"""`faintly compare`: write a comparison's tables, figures and words into the run."""

import re
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.atomic import write_bytes
from faintly.io.tables.writing import csv_text
from faintly.model.comparison import Comparison
from faintly.report.comparison import comparison_figure, sensitivity_figure
from faintly.report.comparison_page import comparison_report
from faintly.report.methods import findings, methods_text
from faintly.report.page import REPORT
from faintly.store.corrections import read_log
from faintly.store.run import STORE, Run
from faintly.workflows.compare.pipeline import compare
from faintly.workflows.resumable import Progress
from faintly.workflows.track.report import measures_state, renew_comparisons
from faintly.workflows.track.stored_movies import has_pixels, load_measuring

_TABLES = {
    "statistics": "statistics.csv",
    "sensitivity": "sensitivity.csv",
    **{name: f"source-data/{name}.csv" for name in ("groups", "animals", "movies", "tracks")},
}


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
        settings = {"samples": samples, **options, "thresholds": str(result.definitions)}
        settings["measures"] = measures_state(run)
        run.describe(comparisons=run.description.get("comparisons", {}) | {name: settings})
        renew_comparisons(run)
    for line in [*result.notes, f"Thresholds: {result.definitions}.", *findings(result)]:
        progress.note(line)
    progress.note(f"The figure, its source data and its methods are in {folder / name}.")
    return result


def _files(run: Run, result: Comparison) -> dict[str, bytes]:
    texts = {file: csv_text(getattr(result, table)) for table, file in _TABLES.items()}
    texts["methods.txt"] = methods_text(result, _facts(run, result))
    files = {file: text.encode(errors="surrogateescape") for file, text in texts.items()}
    for stem, draw in (("figure", comparison_figure), ("sensitivity", sensitivity_figure)):
        files |= {f"{stem}.{kind}": content for kind, content in draw(result).items()}
    return files | {REPORT: comparison_report(run.folder.resolve().name, result, files)}


def _facts(run: Run, result: Comparison) -> dict[str, Any]:
    """Gather what the methods must say of how the tracks came about."""
    entries = [run.journal[name] for name in result.movies["movie"]]
    return {
        "settings": run.settings,
        "imported": not any(map(has_pixels, entries)),
        "drawn": bool(load_measuring(run).drawn),
        "corrected": len(read_log(run).by_input().keys() & set(result.movies["movie"])),
    }
