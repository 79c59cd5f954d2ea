"""Turn the options for measuring into each movie's soma side, calibration and drawn axons."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.names import match_names
from faintly.io.tables.samples import match_samples, read_samples
from faintly.model.transport import Axon, Definitions, check_calibration
from faintly.model.words import first_of
from faintly.store.movie_run import Given, Measuring
from faintly.workflows.resumable import Progress
from faintly.workflows.track.measuring import as_axons


@dataclass(frozen=True)
class MeasuringOptions:
    """As typed. `thresholds` are the arguments of `Definitions.parse`, None where not given."""

    given: Given = field(default_factory=Given)
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    axons: Path | None = None
    samples: Path | None = None


def resolve(
    options: MeasuringOptions,
    before: Measuring,
    movies: list[str],
    progress: Progress,
    *,
    kymograph: bool,
) -> Measuring:
    """Lay the options over earlier settings, reading and checking every file that they name."""
    definitions = before.definitions.changed(**options.thresholds)
    drawn = before.drawn if options.axons is None else _drawn(options.axons, movies, progress)
    if kymograph and drawn:
        raise UsageError("--axons does not apply to kymographs, each of which is one axon.")
    # An option replaces what an earlier sheet said. A sheet given with it has the last word.
    each = {name: options.given.over(given) for name, given in before.each.items()}
    if options.samples is not None:
        rows, notes = match_samples(read_samples(options.samples, required=("movie",)), movies)
        each = {name: Given.from_row(row) for name, row in rows.iterrows()}
        for note in notes:
            progress.note(note)
    measuring = Measuring(definitions, options.given.over(before.common), each, drawn)
    check_calibration(options.given.pixel_size_um, options.given.interval_s)
    for name in movies:
        given = measuring.given(name)
        check_calibration(given.pixel_size_um, given.interval_s)
        if kymograph and given.soma in ("top", "bottom", "roi-start"):
            raise UsageError(f"In a kymograph the cell body is left or right, not {given.soma}.")
        if given.soma == "roi-start" and name not in drawn:
            raise UsageError(
                f"--soma roi-start needs lines drawn from the cell body, and {name} has none. "
                "Give them with --axons, or give a side."
            )
    return measuring


def kept_settings(options: MeasuringOptions, before: Measuring) -> list[str]:
    """Name the earlier settings that these options leave in force."""
    typed = {**vars(options.given), **options.thresholds}
    earlier = vars(before.common) | before.definitions.as_typed()
    default = Definitions().as_typed()
    kept = [
        f"`{name}` {value}"
        for name, value in earlier.items()
        if value != default.get(name) and typed.get(name) is None
    ]
    files = {"`axons`": (before.drawn, options.axons), "`samples`": (before.each, options.samples)}
    return kept + [name for name, (held, new) in files.items() if held and new is None]


def _drawn(path: Path, movies: list[str], progress: Progress) -> dict[str, list[Axon]]:
    """Read one ROI file for all the movies, or a folder with a file named after each."""
    if str(path).casefold() == "none":
        return {}
    if not path.is_dir():
        if len(movies) > 1:
            progress.note(f"All {len(movies)} movies take their axons from {path}.")
        return dict.fromkeys(movies, as_axons(path))
    files = [f for f in sorted(path.rglob("[!.]*")) if f.suffix.lower() in (".roi", ".zip")]
    # Fiji offers the name RoiSet.zip, which people put after the movie's name or in its folder.
    named = [re.sub(r"(?i)[-_. /\\]*(roiset)?\.(roi|zip)$", "", str(file)) for file in files]
    matches = match_names(named, movies)
    drawn: dict[str, list[Axon]] = {}
    for name, file in zip(named, files, strict=True):
        if matches.get(name) in drawn:
            raise UsageError(f"{path} has two ROI files for {matches[name]}. Keep one.")
        if name in matches:
            drawn[matches[name]] = as_axons(file)
    if missing := [movie for movie in movies if movie not in drawn]:
        raise UsageError(
            f"{path} has no ROI file for {first_of(missing)}. "
            f"Name each after its movie, such as {Path(missing[0]).stem}.zip."
        )
    return drawn
