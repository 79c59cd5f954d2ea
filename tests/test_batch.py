import concurrent.futures
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from faintly import batch
from faintly.batch import Workers
from faintly.core.cores import quota_cores, usable_cores
from faintly.errors import InputError, UsageError


def by_index(outcomes):
    return sorted(outcomes, key=lambda outcome: outcome.index)


def test_one_job_runs_in_this_process():
    assert [o.value for o in Workers(1).map(lambda _: os.getpid(), "ab")] == [os.getpid()] * 2


def test_little_work_gets_few_processes_unless_a_number_was_asked_for():
    default, asked = Workers(None), Workers(3)
    assert default.jobs == usable_cores()
    default.suggest(0)
    asked.suggest(0)
    assert (default.jobs, asked.jobs) == (1, 3)


def test_little_work_may_run_on_threads_of_this_process(monkeypatch):
    monkeypatch.setattr(batch, "usable_cores", lambda: 8)
    meeting = threading.Barrier(4, timeout=20)
    with Workers(None) as workers:
        workers.suggest(1, or_threads=True)
        outcomes = list(workers.map(lambda _: (meeting.wait(), os.getpid())[1], range(8)))
    assert [outcome.value for outcome in outcomes] == [os.getpid()] * 8
    plenty = Workers(None)
    plenty.suggest(6, or_threads=True)
    assert (plenty.jobs, plenty.are_this_process) == (6, False)


def test_a_failure_is_one_line_and_the_rest_finish():
    def work(number):
        if number == 1:
            raise InputError("two\nlines")
        return 6 // number

    first, second, third = Workers(1).map(work, [0, 1, 2])
    assert first.error.startswith("Unexpected ZeroDivisionError")
    assert (second.error, third.value) == ("two lines", 3)


def test_a_wrong_call_stops_everything():
    def work(_):
        raise UsageError("wrong")

    with pytest.raises(UsageError):
        list(Workers(1).map(work, [0, 1]))


@pytest.mark.parametrize("count", [12, 2001])
def test_a_worker_that_dies_costs_only_the_input_that_killed_it(count):
    tasks = [str(number) for number in range(count)]
    tasks[5] = "__import__('os')._exit(9)"
    with Workers(2) as workers:
        outcomes = by_index(workers.map(eval, tasks))
    assert [outcome.value for outcome in outcomes] == [0, 1, 2, 3, 4, None, *range(6, count)]
    assert "worker died" in outcomes[5].error


def test_an_executor_that_has_gone_fails_the_inputs_that_it_never_took():
    with ThreadPoolExecutor(1) as executor:
        pass
    outcomes = list(Workers(executor=executor).map(abs, [1, 2]))
    assert ["no longer be reached" in outcome.error for outcome in outcomes] == [True, True]


def test_workers_have_one_numerical_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    threads = (
        "__import__('numpy') and "
        "max([1] + [pool['num_threads'] for pool in __import__('threadpoolctl').threadpool_info()])"
    )
    with Workers(2) as workers:
        assert [outcome.value for outcome in workers.map(eval, [threads] * 2)] == [1, 1]


def test_slurm_limits_the_cores_but_cannot_add_any(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "100000")
    assert usable_cores() <= os.cpu_count()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert quota_cores(tmp_path) == cores


def test_windows_is_asked_for_no_more_workers_than_it_allows(monkeypatch):
    asked = []

    def threads(count, *_):
        asked.append(count)
        return concurrent.futures.ThreadPoolExecutor(1)

    monkeypatch.setattr(batch, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", threads, raising=False)
    with Workers(128) as workers:
        assert sorted(outcome.value for outcome in workers.map(abs, [-1, -2])) == [1, 2]
    assert asked == [61]
