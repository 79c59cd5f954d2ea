"""Turn the options for measuring into each movie's soma side, calibration and drawn axons."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.names import match_names
from faintly.io.tables.samples import match_samples, read_samples
from faintly.model.transport import Axon, Definitions, check_calibration
from faintly.model.words import first_of
from faintly.store.inputs import content_or_none, fingerprint
from faintly.store.movie_run import Given, Measuring
from faintly.store.stems import digest
from faintly.workflows.resumable import Progress
from faintly.workflows.track.measuring import as_axons


@dataclass(frozen=True)
class MeasuringOptions:
    """As typed. `thresholds` are the arguments of `Definitions.parse`, None where not given."""

    given: Given = field(default_factory=Given)
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    axons: Path | None = None
    samples: Path | None = None


def read_options(options: MeasuringOptions, movies: list[str], progress: Progress) -> Measuring:
    """Return what the options alone would set, reading every file that they name."""
    check_calibration(options.given.pixel_size_um, options.given.interval_s)
    definitions, each = Definitions().changed(**options.thresholds), {}
    drawn = {} if options.axons is None else _drawn(options.axons, movies, progress)
    if options.samples is not None:
        rows, notes = match_samples(read_samples(options.samples, required=("movie",)), movies)
        each = {name: Given.from_row(row) for name, row in rows.iterrows()}
        for note in notes:
            progress.note(note)
    return Measuring(definitions, options.given, each, drawn)


def laid_over(options: MeasuringOptions, asked: Measuring, before: Measuring) -> Measuring:
    """Change the earlier settings by the options, which `asked` holds as read."""
    # An option replaces what an earlier sheet said. A sheet given with it has the last word.
    each = {name: options.given.over(given) for name, given in before.each.items()}
    return Measuring(
        before.definitions.changed(**options.thresholds),
        options.given.over(before.common),
        each if options.samples is None else asked.each,
        before.drawn if options.axons is None else asked.drawn,
    )


def check_settings_of(movies: list[str], measuring: Measuring, *, kymograph: bool) -> None:
    if kymograph and measuring.drawn:
        raise UsageError("--axons does not apply to kymographs, each of which is one axon.")
    for name in movies:
        given = measuring.given(name)
        check_calibration(given.pixel_size_um, given.interval_s)
        if kymograph and given.soma in ("top", "bottom", "roi-start"):
            raise UsageError(f"In a kymograph the cell body is left or right, not {given.soma}.")
        if given.soma == "roi-start" and name not in measuring.drawn:
            raise UsageError(
                f"--soma roi-start needs lines drawn from the cell body, and {name} has none. "
                "Give them with --axons, or give a side."
            )


def options_id(options: MeasuringOptions) -> str:
    """Name the options, with what their files hold, so that a repeated call can be told."""
    files = [path and content_or_none([path]) for path in (options.axons, options.samples)]
    return digest(json.dumps([vars(options.given), options.thresholds, files], sort_keys=True))


def for_new_movies(before: Measuring, asked: Measuring, known: Collection[str]) -> Measuring:
    """Keep the earlier settings, and give only the new movies their sheet's row and their axons."""
    each = {name: given for name, given in asked.each.items() if name not in known}
    drawn = {name: axons for name, axons in asked.drawn.items() if name not in known}
    return replace(before, each={**before.each, **each}, drawn={**before.drawn, **drawn})


def differences(measuring: Measuring, other: Measuring) -> str:
    """Name the settings that `measuring` holds and `other` does not, as they are typed."""

    def typed(one: Measuring) -> dict[str, Any]:
        return vars(one.common) | one.definitions.as_typed()

    unlike = [
        f"`{name}` {value}"
        for name, value in typed(measuring).items()
        if value not in (typed(other)[name], typed(Measuring())[name])
    ]
    for name, own, others in (
        ("`axons`", measuring.drawn, other.drawn),
        ("`samples`", measuring.each, other.each),
    ):
        if any(fingerprint(own[movie]) != fingerprint(others.get(movie)) for movie in own):
            unlike.append(name)
    return ", ".join(unlike)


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
