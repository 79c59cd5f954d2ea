"""Turn the options for measuring into each movie's soma side, calibration and drawn axons."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.names import match_names
from faintly.io.tables.samples import match_samples, read_samples
from faintly.model.transport import Axon, check_calibration
from faintly.model.words import first_of
from faintly.workflows.resumable import Progress
from faintly.workflows.track.measuring import as_axons, check_soma
from faintly.workflows.track.stored_movies import Given, Measuring


@dataclass(frozen=True)
class MeasuringOptions:
    """As typed. `thresholds` are the arguments of `Definitions.parse`, None where not given."""

    given: Given = field(default_factory=Given)
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    axons: Path | None = None
    samples: Path | None = None


def resolve(
    options: MeasuringOptions, before: Measuring, movies: list[str], progress: Progress
) -> Measuring:
    """Lay the options over earlier settings, reading and checking every file that they name."""
    check_calibration(options.given.pixel_size_um, options.given.interval_s)
    definitions = before.definitions.changed(**options.thresholds)
    drawn = before.drawn if options.axons is None else _drawn(options.axons, movies, progress)
    # An option replaces what an earlier sheet said. A sheet given with it has the last word.
    each = {name: options.given.over(given) for name, given in before.each.items()}
    if options.samples is not None:
        rows, notes = match_samples(read_samples(options.samples, required=("movie",)), movies)
        each = {name: Given.from_row(row) for name, row in rows.iterrows()}
        for note in notes:
            progress.note(note)
    measuring = Measuring(definitions, options.given.over(before.common), each, drawn)
    for name in movies:
        check_soma(measuring.given(name).soma, drawn=name in drawn)
    return measuring


def _drawn(path: Path, movies: list[str], progress: Progress) -> dict[str, list[Axon]]:
    """Read one ROI file for all the movies, or a folder with a file named after each."""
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
