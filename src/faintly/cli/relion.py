"""`faintly-relion`: `faintly pick` as a RELION External job."""

import _thread
import argparse
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faintly.cli import pick
from faintly.cli.options import collect_garbage_rarely
from faintly.errors import FaintlyError, as_flags

_ABORT = "RELION_JOB_ABORT_NOW"
_EXIT = "RELION_JOB_EXIT_"
_FLAGS = ("--bright", "--examples-complete", "--overwrite", "--watch")
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def main() -> None:
    """Run the job. However it ends, a marker tells RELION, which would otherwise wait forever."""
    where = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    where.add_argument("--o", type=Path)
    folder = where.parse_known_args()[0].o
    if folder is None or {"-h", "--help"} & set(sys.argv):
        _parser().parse_known_args()  # prints the help, or what is missing, and exits
    collect_garbage_rarely()
    outcome, status = "FAILURE", 2
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _clear_markers(folder)
        with suppress(KeyboardInterrupt), _abort_on_request(folder):
            status = _pick(folder)
        if (folder / _ABORT).exists():
            (folder / _ABORT).unlink()
            outcome = "ABORTED"
        # A few unreadable micrographs must not hold up the thousands that are fine.
        elif status in (0, 1) and _publish(folder):
            outcome = "SUCCESS"
    except (FaintlyError, OSError) as error:
        print(f"faintly: {as_flags(str(error))}", file=sys.stderr)
    finally:
        if folder.is_dir():
            (folder / (_EXIT + outcome)).touch()
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="faintly-relion",
        description="Pick particles as a RELION External job.",
        epilog="Every option of faintly pick applies too: see faintly pick --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--o", required=True, metavar="DIR", help="the job's folder")
    parser.add_argument("--in_mics", required=True, metavar="STAR", help="the micrographs")
    parser.add_argument("--j", metavar="N", help="cores to use")
    parser.add_argument("--in_coords", metavar="STAR", help="the same as --examples")
    parser.add_argument("--in_3dref", metavar="MAP", help="--method template with this map")
    parser.add_argument("--pipeline_control", help=argparse.SUPPRESS)
    return parser


def _pick(folder: Path) -> int:
    job, rest = _parser().parse_known_args()
    arguments = [job.in_mics, "--output", str(folder), *_as_pick_options(rest)]
    # RELION always passes --j, also when a Dask cluster is to do the work.
    if job.j and not any(word.startswith("--scheduler") for word in arguments):
        arguments += ["--jobs", job.j]
    if job.in_coords:
        arguments += ["--examples", job.in_coords]
    if job.in_3dref:
        arguments = ["--method", "template", "--references", job.in_3dref, *arguments]
    try:
        pick.app(arguments, prog_name="faintly-relion", obj=pick.RELION_JOB)
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _as_pick_options(words: list[str]) -> list[str]:
    """RELION's form pairs every label with a value, and its users write labels with underscores."""
    options: list[str] = []
    for word in words:
        if options and options[-1] in _FLAGS and word.lower() in _ANSWERS:
            if not _ANSWERS[word.lower()]:
                options.pop()
        elif word.startswith("--"):
            label, equals, value = word.lstrip("-").partition("=")
            options.append(f"--{label.replace('_', '-')}{equals}{value}")
        else:
            options.append(word)
    return options


def _clear_markers(folder: Path) -> None:
    for outcome in ("SUCCESS", "FAILURE", "ABORTED"):
        (folder / (_EXIT + outcome)).unlink(missing_ok=True)


@contextmanager
def _abort_on_request(folder: Path) -> Iterator[None]:
    """Turn RELION's request into Ctrl-C, which keeps what is finished."""
    finished = threading.Event()

    def look_out() -> None:
        while not (folder / _ABORT).exists():
            if finished.wait(0.2):
                return
        _thread.interrupt_main()

    # RELION starts jobs in the background, where the shell has them ignore this signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=look_out, daemon=True).start()
        yield
    finally:
        finished.set()
        signal.signal(signal.SIGINT, earlier)


def _publish(folder: Path) -> bool:
    from faintly.workflows.pick.relion_job import publish_nodes

    return publish_nodes(folder)
