"""The detect and track runs, and measuring a finished run again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.inputs import check_any_present, movie_sources
from faintly.model.movie import MovieSource
from faintly.model.tracking import TrackSettings
from faintly.model.words import first_of
from faintly.store.inputs import content_or_none, earlier_content
from faintly.store.movie_run import (
    MEASURED,
    TRACKED_WITH,
    ChannelSummary,
    Measured,
    Measuring,
    MovieSummary,
    Reading,
    load_measuring,
    pack_axons,
    pack_pictures,
    pack_tables,
    store_measuring,
    summary_of,
)
from faintly.store.record import RECORD
from faintly.store.run import Run
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import refuse_own_outputs, start_run
from faintly.workflows.track.imported import take_tracks, track_files
from faintly.workflows.track.measuring_options import (
    MeasuringOptions,
    check_settings_of,
    differences,
    for_new_movies,
    laid_over,
    options_id,
    read_options,
)
from faintly.workflows.track.movie_argument import channel_names, read_channels
from faintly.workflows.track.outputs import write_outputs
from faintly.workflows.track.stored_movies import check_measuring


@dataclass(frozen=True)
class _MovieFile:
    """`pixel_size_um` is set only where detection needs it, so that it can otherwise change."""

    name: str
    paths: tuple[Path, ...]
    pixel_size_um: float | None = None
    unused: str = ""  # part of the keys under which format 1 stored its results


def movie_run(
    inputs: Sequence[str | Path],
    folder: Path,
    *,
    link: bool = True,
    settings: TrackSettings | None = None,
    reading: Reading | None = None,
    options: MeasuringOptions | None = None,
    separate: bool = False,
    overwrite: bool = False,
    workers: Workers,
    progress: Progress,
) -> pd.DataFrame:
    """Detect in each movie, and with `link` track and measure. Return movies.csv.

    Inputs may instead be files of tracks, which are only measured.
    """
    settings, reading = settings or TrackSettings(), reading or Reading()
    options = options or MeasuringOptions()
    sources: list[Any] = track_files(inputs, options.given)
    imported = bool(sources)
    if imported and (not link or separate or (settings, reading) != (TrackSettings(), Reading())):
        raise UsageError(
            f"{sources[0].paths[0]} holds tracks, which are only measured: give it to "
            "faintly track, without the options for reading movies and for detection."
        )
    if not imported:
        from faintly.live.pipeline import check_settings

        check_settings(settings, link=link)
        channel_names(reading.channel)
        if reading.kymograph and settings.method != "auto":
            raise UsageError("--method does not apply to kymographs.")
        found = movie_sources(inputs, separate=separate or reading.kymograph, note=progress.note)
        sources = [_MovieFile(source.name, source.paths) for source in found]
    check_any_present({source.name: source.paths[0] for source in sources})
    measuring, notes = _settings_in_force(folder, sources, options, overwrite, progress)
    check_settings_of([source.name for source in sources], measuring, kymograph=reading.kymograph)
    in_um = any(length and length.unit != "px" for length in (settings.size, settings.max_step))
    needed = ["pixel_size_um", "interval_s"] if imported else ["pixel_size_um"] * in_um
    sources = [
        replace(source, **{name: getattr(measuring.given(source.name), name) for name in needed})
        for source in sources
    ]
    work: Any = take_tracks if imported else partial(_analyse, settings, reading, link)
    command, stage = ("track", "Tracking") if link else ("detect", "Detecting")
    reads = [*filter(None, (options.axons, options.samples)), *(s.paths[0] for s in sources)]
    stored = vars(settings) | vars(reading)
    with start_run(folder, command, stored, overwrite=overwrite, reads=reads) as run:
        process(run, sources, work, workers=workers, progress=progress, stage=stage)
        if len(by_count := {len(summary_of(e).channels): e.name for e in run.done}) > 1:
            one, other, *_ = by_count.values()
            raise UsageError(f"{one} and {other} differ in their channels. Give each kind a run.")
        if link and run.done and len(faults := _faults(run, measuring)) == len(run.done):
            raise UsageError(faults[0] + " The tracks are kept." * (not overwrite))
        for note in notes:
            progress.note(note)
        run.write(TRACKED_WITH, options_id(options))
        return _finish(run, measuring, workers, progress)


def measure_run(
    folder: Path, options: MeasuringOptions, *, workers: Workers, progress: Progress
) -> pd.DataFrame:
    """Measure a run's stored tracks again. What `options` leaves out stays as it was."""
    with Run.edit(folder, "track") as run:
        refuse_own_outputs(run, [options.axons, options.samples])
        names, kymograph = run.record.inputs, run.settings_as(Reading).kymograph
        measuring = laid_over(options, read_options(options, names, progress), load_measuring(run))
        check_settings_of(names, measuring, kymograph=kymograph)
        if faults := _faults(run, measuring):
            raise UsageError(faults[0])
        return _finish(run, measuring, workers, progress)


def _settings_in_force(
    folder: Path, sources: list[Any], options: MeasuringOptions, overwrite: bool, progress: Progress
) -> tuple[Measuring, list[str]]:
    """Lay the options over what was said before of the same data, and tell what came of it.

    The same options as last time set nothing anew, so that they do not undo a later `measure`.
    """
    names = [source.name for source in sources]
    asked = read_options(options, names, progress)
    if not (folder / RECORD).is_file():
        return asked, []
    run = Run.open(folder)
    known = {
        source.name
        for source in sources
        if (entry := run.last_good.get(source.name))
        and (not overwrite or earlier_content(run, entry) == content_or_none(source.paths))
    }
    before = load_measuring(run) if known else Measuring()
    if overwrite:
        each = {name: given for name, given in before.each.items() if name in known}
        drawn = {name: axons for name, axons in before.drawn.items() if name in known}
        before = replace(before, each=each, drawn=drawn)
    if known and run.read(TRACKED_WITH) == options_id(options):
        measuring = for_new_movies(before, asked, known)
    else:
        measuring = laid_over(options, asked, before)
    said = {
        "Still in force from before: {}. faintly measure changes that.": (measuring, asked),
        "No longer in force: {}.": (before, measuring),
    }
    return measuring, [t.format(found) for t, pair in said.items() if (found := differences(*pair))]


def _faults(run: Run, measuring: Measuring) -> list[str]:
    """Name the movies that the settings do not suit, before good tables are replaced."""
    faults = []
    for entry in run.done:
        try:
            check_measuring(run, entry, measuring)
        except (InputError, UsageError) as error:
            faults.append(f"{entry.name}: {error}")
    return faults


def _analyse(
    settings: TrackSettings, reading: Reading, link: bool, source: _MovieFile, slot: Slot
) -> Result:
    from faintly.workflows.track.pipeline import analyse

    movies = read_channels(MovieSource(source.name, source.paths), reading)
    first = next(iter(movies.values()))
    pixel_size_um = source.pixel_size_um or first.pixel_size_um
    movies = {name: replace(movie, pixel_size_um=pixel_size_um) for name, movie in movies.items()}
    analysis = analyse(movies, settings, link=link, workers=slot.threads)
    found = list(analysis.channels.values())
    timing = {"times_s": first.times_s, "frame_numbers": first.frame_numbers}
    arrays = {
        **pack_tables(**{name: analysis.table(name) for name in ("spots", "tracks", "frames")}),
        **pack_pictures(found),
        **pack_axons(analysis.axons() if link else []),
        **{name: values for name, values in timing.items() if values is not None},
    }
    count, height, width = first.frames.shape
    summary = MovieSummary(
        count,
        (height, width),
        first.pixel_size_um,
        first.interval_s,
        tuple(ChannelSummary(n, f.estimates, f.doubts) for n, f in analysis.channels.items()),
        timestamps="times_s" in arrays,
        frames_missing="frame_numbers" in arrays,
        sample_frame=found[0].sample.frames[len(found[0].sample.frames) // 2],
        notes=first.notes,
    )
    return Result(arrays, summary)


def _finish(run: Run, measuring: Measuring, workers: Workers, progress: Progress) -> pd.DataFrame:
    store_measuring(run, measuring)
    movies = write_outputs(run, workers=workers, progress=progress)
    by_note, measured = defaultdict(list), run.read(MEASURED) or {}
    for name, how in measured.items():
        for note in [*how.notes, *_remarks(how)]:
            by_note[note].append(name)
    for note, names in by_note.items():
        everywhere = len(names) == len(measured) or names[0] in note
        progress.note(note if everywhere else f"{first_of(names)}: {note}")
    return movies


def _remarks(how: Measured) -> list[str]:
    if how.thresholds is None:
        return []
    remarks = [f"Thresholds: {how.thresholds}."]
    if how.pixel_size_um is None:
        remarks.append("The pixel size is unknown, so lengths are in pixels. Give --pixel-size.")
    if how.interval_s is None:
        remarks.append("The interval is unknown, so times are in frames. Give --interval.")
    if how.soma is None and how.undirected_axons:
        remarks.append("The cell body's side is unknown, so speeds have no direction. Give --soma.")
    elif how.undirected_axons:
        remarks.append(f"--soma {how.soma} leaves some axons with no direction: see axons.csv.")
    return remarks
