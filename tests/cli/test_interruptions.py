"""Real processes, killed, interrupted and starved."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import planted
import pytest
from planted import DOGLFC, FAINTLY, outputs, wait_for

from faintly.io.atomic import PARTIAL_PREFIX
from faintly.store.run import Run

pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def pick(*options):
    return (*FAINTLY, "pick", "mics", *options)


def stored(folder="run"):
    return len(list(Path(folder, "stored").glob("*.arrays")))


@pytest.mark.parametrize("method", ["auto", "doglfc-affinity"])
def test_a_run_killed_twenty_times_ends_like_one_left_alone(cli, method):
    planted.write_many(240)
    options = ("--diameter", "24px", "--method", method)
    cli("pick", "mics", *options, "-j", 1, "-o", "alone")
    expected, chance = outputs("alone"), random.Random(1)
    description = Path("run/run.json")

    def stamp():
        return description.exists() and description.stat().st_mtime_ns

    # The kills fall in turn on starting and learning, on picking, and on ranking and writing.
    for kill, progress in enumerate([0] * 4 + list(range(10, 230, 20)) + [240] * 5):
        before = stamp()
        with running(*pick(*options, "-o", "run", "-j", 1 + kill % 2)) as process:
            wait_for(lambda b=before, p=progress: stamp() != b and stored() >= p)
            time.sleep(chance.uniform(0, 0.01 if 0 < progress < 240 else 0.2))
            assert process.poll() in (None, 0)
        assert outputs("run").items() <= expected.items(), "a file appeared that was not whole"
    assert cli("pick", "mics", *options, "-j", 1, "-o", "run").returncode == 0
    assert outputs("run") == expected
    assert not list(Path("run").rglob(PARTIAL_PREFIX + "*"))


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_stopping_keeps_what_is_finished_and_leaves_no_worker(cli, stop):
    planted.write_many(400)
    # A shell's background job ignores SIGINT, and so would its children.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = pick(*DOGLFC, "-o", "run", "-j", 2)
    with running(*command, stderr=subprocess.PIPE, preexec_fn=listen) as process:
        wait_for(lambda: stored() >= 40)
        process.send_signal(getattr(signal, stop))
        # The workers share this pipe, so it ends only once they have gone too.
        _, complaints = process.communicate(timeout=30)
    assert "Traceback" not in complaints
    assert stop == "SIGKILL" or (process.returncode, "Stopped" in complaints) == (130, True)
    finished = len(Run.open(Path("run")).done)
    assert 10 < finished < 400
    assert f"{finished} already done" in cli("pick", "mics", *DOGLFC, "-o", "run", "-j", 1).stdout


@posix_only
def test_running_out_of_room_is_one_line_and_the_next_run_finishes(cli):
    import resource

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    planted.write_many(300)
    command = pick(*DOGLFC, "-o", "run", "-j", "1")
    done = subprocess.run(command, preexec_fn=little_room, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith(f"faintly: {Path('run').absolute()}")
    assert os.strerror(errno.EFBIG) in line
    assert Run.open(Path("run")).done
    assert subprocess.run(command).returncode == 0
    cli("pick", "mics", *DOGLFC, "-j", 1, "-o", "alone")
    assert outputs("run") == outputs("alone")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and one of its two workers, which start in another folder."""
    distributed = pytest.importorskip("distributed")
    Path("node").mkdir()
    dask, found = (sys.executable, "-m", "dask"), tmp_path / "scheduler.json"
    shared = ("--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", found)
    shared += ("--dashboard-address", "127.0.0.1:0")
    worker = (*dask, "worker", *shared, "--nthreads", 1, "--no-nanny")
    with (
        running(*dask, "scheduler", *shared, "--port", 0),
        running(*worker, cwd="node") as first,
        running(*worker, cwd="node"),
    ):
        with distributed.Client(scheduler_file=found, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        yield address, first


def test_dask_gives_a_local_runs_results_even_if_a_worker_is_killed(cli, cluster):
    address, doomed = cluster
    planted.write_many(150)
    cli("pick", "mics", "--diameter", "24px", "-j", 1, "-o", "local")
    remote = pick("--diameter", "24px", "--scheduler", address)
    assert subprocess.run([*remote, "-o", "whole"]).returncode == 0
    with running(*remote, "-o", "run") as process:
        wait_for(lambda: stored() >= 30)
        doomed.kill()
        assert stored() < 150
        assert process.wait(120) == 0
    assert len(planted.rows("local/picks.csv")) >= 450
    assert outputs("whole") == outputs("local")
    assert outputs("run") == outputs("local")


@pytest.fixture(params=["extract", "detect", "track"])
def other_command(request, cli):
    """A batch command other than pick, ready to run on four inputs."""
    if request.param == "extract":
        planted.write_many(4)
        cli("pick", "mics", *DOGLFC, "-j", 1, "-o", "picked")
        return "extract", "picked", "--box", "32"
    size = ("--frames", 24, "--width", 160, "--height", 48, "--axons", 1, "--objects", 5)
    for seed in range(4):
        cli("simulate", "movie", *size, "--seed", seed, "-j", 1, "-o", f"axon{seed}")
    return request.param, "axon*/movie.tif"


def test_every_command_resumes_after_a_kill(cli, other_command):
    assert cli(*other_command, "-j", 1, "-o", "alone").returncode == 0
    with running(*FAINTLY, *other_command, "-j", 1, "-o", "run"):
        wait_for(lambda: Path("run/run.json").exists() and Run.open(Path("run")).done)
    done = cli(*other_command, "-j", 1, "-o", "run")
    assert (done.returncode, "already done" in done.stdout) == (0, True)
    assert outputs("run") == outputs("alone") != {}


def test_every_command_gives_a_local_runs_results_on_dask(cli, cluster, other_command):
    assert cli(*other_command, "-j", 1, "-o", "local").returncode == 0
    remote = (*FAINTLY, *other_command, "--scheduler", cluster[0], "-o", "run")
    assert subprocess.run(remote).returncode == 0
    assert outputs("run") == outputs("local") != {}


def test_a_run_needs_no_home_or_cache_folder():
    planted.write_many(3)
    # Nobody can make a folder inside a file, whereas root ignores a read-only mode.
    Path("file").touch()
    nowhere = str(Path("file/home").absolute())
    names = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR")
    environment = os.environ | dict.fromkeys(names, nowhere)
    environment["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserWideCacheLocator"
    command = pick("--diameter", "24px", "-o", "run", "-j", "2")
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(Run.open(Path("run")).done) == 3


@posix_only
def test_watching_ends_with_whole_tables_when_it_is_terminated():
    with running(*pick(*DOGLFC, "-o", "run", "--watch")) as process:
        planted.write_many(5)
        wait_for(lambda: len(list(Path("run/mics").glob("*.star"))) == 5)
        process.terminate()
        assert process.wait(60) == 0
    assert [row["status"] for row in planted.rows("run/micrographs.csv")] == ["ok"] * 5
