import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from faintly.batch import Workers
from faintly.cli.progress import Console
from faintly.errors import InputError, UsageError
from faintly.io.atomic import PARTIAL_PREFIX, atomic_path, write_text
from faintly.store.run import Run, stored_name
from faintly.workflows.resumable import Result, process
from faintly.workflows.starting import start_run


@dataclass(frozen=True)
class Source:
    name: str
    path: Path
    factor: int = 1


def read_number(source, slot):
    return Result({"value": np.array(int(source.path.read_text()) * source.factor)})


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(4):
        Path(f"{number}.txt").write_text(str(number))
    return [Source(f"{number}.txt", Path(f"{number}.txt")) for number in range(4)]


def go(sources, work=read_number, settings=None, workers=None, **options):
    """Return the names that were worked on."""
    with start_run(Path("run"), "count", settings or {"size": 1}, **options) as run:
        changed = process(run, sources, work, workers=workers or Workers(), progress=Console())
        write_text(run.output("tables/all.csv"), "computed")
    return sorted(entry.name for entry in changed)


def values():
    run = Run.open(Path("run"))
    return [int(run.arrays(entry)["value"]) for entry in run.done]


def test_resuming_does_only_what_is_missing_or_changed(sources):
    assert go(sources[:3]) == ["0.txt", "1.txt", "2.txt"]
    assert go(sources[:3]) == []
    sources[1].path.write_text("11")
    sources[2] = replace(sources[2], factor=10)
    assert go(sources) == ["1.txt", "2.txt", "3.txt"]
    assert values() == [0, 11, 20, 3]
    assert len(list(Path("run/stored").glob("*.arrays"))) == 4


def test_a_stored_result_that_is_lost_or_cut_short_is_made_again(sources):
    go(sources)
    first, second, *_ = (Path("run", stored_name(e.key)) for e in Run.open(Path("run")).done)
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1])
    assert go(sources) == ["0.txt", "1.txt"]


def test_a_journal_line_cut_short_costs_only_its_input(sources):
    go(sources)
    journal = Path("run/stored/journal.jsonl")
    text = journal.read_text()
    journal.write_text(text[: text.index('"3.txt"') + 20])
    Path("run/tables/all.csv").unlink()
    assert go(sources) == ["3.txt"]
    assert values() == [0, 1, 2, 3]


def test_an_input_that_goes_missing_and_returns_keeps_its_result(sources):
    go(sources)
    sources[1].path.rename("away")
    assert go(sources) == ["1.txt"]
    assert values() == [0, 2, 3]
    Path("away").rename(sources[1].path)
    go(sources, work=None)
    assert values() == [0, 1, 2, 3]


def test_inputs_left_out_leave_the_tables_but_keep_their_results(sources):
    go(sources)
    go(sources[2:])
    assert values() == [2, 3]
    assert go(sources) == []


def test_other_settings_or_inputs_are_refused_and_change_nothing(sources):
    go(sources[:2])
    with pytest.raises(UsageError, match=r"size was 1, now 2.*--overwrite"):
        go(sources, settings={"size": 2})
    with pytest.raises(UsageError, match="other inputs"):
        go(sources[2:])
    assert values() == [0, 1]


def test_settings_may_change_while_nothing_has_succeeded(sources):
    go([Source("absent", Path("absent"))])
    assert len(go(sources, settings={"size": 2})) == 4


def test_overwriting_keeps_corrections_and_the_users_own_files(sources):
    go(sources)
    mine = [Run.open(Path("run")).corrections / "marks.json", Path("run/tables/mine.csv")]
    for path in mine:
        write_text(path, "mine")
    with start_run(Path("run"), "count", {}, overwrite=True) as run:
        assert run.entries == []
        with pytest.raises(UsageError, match="not made by faintly"):
            run.output("tables/mine.csv")
        process(run, sources[:1], lambda *_: Result(), workers=Workers(), progress=Console())
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not Path("run/tables/all.csv").exists()
    assert not list(Path("run").rglob("*.arrays"))


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_faintly_did_not_make_is_left_alone(sources, name):
    write_text(Path("run", name), "{}")
    with pytest.raises(UsageError, match=name):
        go(sources, overwrite=True)
    assert [path.name for path in Path("run").iterdir()] == [name]
    assert Path("run", name).read_text() == "{}"


def test_a_folder_that_holds_only_the_jobs_log_is_used(sources):
    write_text(Path("run/slurm-17.out"), "started")
    assert len(go(sources)) == 4


def test_a_runs_own_output_is_refused_as_its_input(sources):
    go(sources)
    with pytest.raises(UsageError, match="would be replaced"):
        go(sources, overwrite=True, reads=[Path("run/tables/all.csv")])
    assert Path("run/tables/all.csv").exists()


def test_a_journal_cannot_make_overwriting_remove_files_elsewhere(sources):
    go(sources)
    with Path("run/stored/journal.jsonl").open("a") as journal:
        journal.write("\n" + json.dumps({"made": ["../0.txt"]}))
    with pytest.raises(InputError, match="outside the run"):
        go(sources, overwrite=True)
    assert Path("0.txt").exists()


def test_two_runs_cannot_write_one_folder(sources):
    with start_run(Path("run"), "count", {"size": 1}), pytest.raises(UsageError, match="Another"):
        go(sources)
    assert len(go(sources)) == 4


def test_a_later_format_is_refused(sources):
    go(sources)
    path = Path("run/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UsageError, match="format version 99"):
        Run.open(Path("run"))


def test_an_interrupted_run_keeps_what_is_finished(sources):
    def interrupted(source, slot):
        if source.name == "2.txt":
            raise KeyboardInterrupt
        return read_number(source, slot)

    with pytest.raises(KeyboardInterrupt):
        go(sources, interrupted)
    Path("run/stored", PARTIAL_PREFIX + "left.arrays").touch()
    assert go(sources) == ["2.txt", "3.txt"]
    assert not list(Path("run").rglob(PARTIAL_PREFIX + "*"))


def test_a_full_disk_costs_the_input_in_hand_and_is_named(sources, capsys):
    def filling(source, slot):
        with atomic_path(slot.folder / f"{slot.stem}.out") as partial:
            partial.write_text("half")
            if source.name == "1.txt":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return read_number(source, slot)

    go(sources, filling)
    [line] = capsys.readouterr().err.splitlines()
    assert all(part in line for part in ("1.txt", "1.out", os.strerror(errno.ENOSPC)))
    assert not Path("run/1.out").exists()
    assert go(sources) == ["1.txt"]


def test_any_executor_will_do_and_gets_whole_paths(sources):
    def elsewhere(source, slot):
        assert source.path.is_absolute()
        assert slot.folder.is_absolute()
        return read_number(source, slot)

    with ThreadPoolExecutor(3) as executor:
        go(sources, elsewhere, workers=Workers(executor=executor))
    assert values() == [0, 1, 2, 3]


def test_a_lone_input_may_use_every_core(sources):
    go(sources[:1], lambda _, slot: Result(summary={"threads": slot.threads}), workers=Workers(4))
    assert Run.open(Path("run")).done[0].summary == {"threads": 4}
