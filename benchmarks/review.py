"""The report's cost and size, the review's speed at 10,000 micrographs, and what 20 clicks gain."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from harness import DATA, FAINTLY, goal, measure
from scale import linked, originals

import faintly
from faintly.review.gallery import PAGE
from faintly.review.session import Session, open_session
from faintly.store.pick_run import summary_of

CLICKS = 20
# Each task is a specimen, its diameter in pixels, and the view that is wanted, if only one is.
TASKS = (
    ("klh", 180, "side"),
    ("klh", 180, None),
    ("ribosome", 56, None),
    ("betagal", 108, None),
    ("apoferritin", 76, None),
)
# What `pick` has loaded and made by the time of its report is left out of the report's cost.
_REPORT_ALONE = """
import sys, time
from pathlib import Path
import faintly.cli.app, faintly.workflows.pick.run
from faintly.store.corrections import read_log
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections
from faintly.workflows.pick.outputs import written_counts
run = Run.open(Path(sys.argv[1]))
given = run, run.entries, written_counts(run), Corrections.of(run, read_log(run))
start_s = time.process_time()
from faintly.workflows.pick.report import write_pick_report
write_pick_report(*given)
print(time.process_time() - start_s)
"""
# From a key's press until the frame after the next micrograph is drawn.
_STEP = """() => new Promise((resolve) => {
  const start = performance.now();
  const done = () => resolve(performance.now() - start);
  const before = document.body.dataset.shown;
  const another = () => ![before, ""].includes(document.body.dataset.shown);
  const drawn = () => another() && requestAnimationFrame(() => setTimeout(done));
  new MutationObserver(drawn).observe(document.body, { attributeFilter: ["data-shown"] });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
})"""


def picked(scratch: Path, quick: bool, count: int) -> Path:
    paths, diameter = originals(scratch, quick)
    folder = linked(paths, scratch / "mics", count)
    cost = measure(*FAINTLY, "pick", folder, "--diameter", diameter, "-o", scratch / "run")
    print(f"pick, {count:,} micrographs: {cost}")
    return scratch / "run"


def report_cost_s(run: Path) -> float:
    return statistics.median(
        float(measure(sys.executable, "-c", _REPORT_ALONE, run).output) for _ in range(5)
    )


def report(scratch: Path, quick: bool) -> None:
    run = picked(scratch, quick, 4 if quick else 200)
    goal("the report's CPU time, imports included, s", report_cost_s(run), at_most=0.15)


def large_run(scratch: Path, quick: bool) -> None:
    run = picked(scratch, quick, 40 if quick else 10_000)
    goal("the report's size, MB", (run / "report.html").stat().st_size / 1e6, at_most=20)
    print(f"the report's CPU time: {report_cost_s(run):.2f} s")
    time_pages(run)


def time_pages(run: Path) -> None:
    from playwright.sync_api import sync_playwright

    command = [*FAINTLY, "review", run, "--no-browser"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stdout if "http://" in line).strip()
                ready_s = time.perf_counter()
                page.goto(url)
                page.wait_for_selector("body[data-shown]:not([data-shown=''])")
                open_s = time.perf_counter()
                # No pause between the steps, so that fetching ahead can hide nothing for long.
                steps_s = [page.evaluate(_STEP) / 1e3 for _ in range(30)]
            finally:
                server.terminate()
    print(f"the command starts in {ready_s - start_s:.2f} s")
    goal("the page opens, s", open_s - ready_s, at_most=2)
    goal("next micrograph, median, s", statistics.median(steps_s), at_most=0.2)
    print(f"next micrograph, slowest of {len(steps_s)}: {max(steps_s):.3f} s")


def clicks(scratch: Path, quick: bool) -> None:
    """F1 after the labels answer for 20 of the gallery's windows, in one round or in four."""
    ways = {
        "marks alone": ("uncertain", 0),
        "re-ranked once": ("uncertain", 1),
        "every 5 clicks": ("uncertain", 4),
        "random picks, once": ("picked", 1),
    }
    rows = {}
    for specimen, diameter_px, view in TASKS[:1] if quick else TASKS:
        folder, run = DATA / "cryo" / specimen, scratch / specimen
        measure(*FAINTLY, "pick", folder / "images", "--diameter", f"{diameter_px}px", "-o", run)
        labels = pd.read_csv(folder / "labels.csv")
        labels = labels[labels["view"] == view] if view else labels
        row = rows[f"{specimen} {view or ''}"] = {"before": f1(run, labels, diameter_px)}
        for way, (order, rounds) in ways.items():
            copy = shutil.copytree(run, scratch / "copy")
            with open_session(copy) as session:
                for _ in range(rounds or 1):
                    answer(session, order, CLICKS // (rounds or 1), labels, diameter_px)
                    if rounds:
                        session.act({"action": "rank"})
            row[way] = f1(copy, labels, diameter_px)
            shutil.rmtree(copy)
    print(pd.DataFrame(rows).T.round(3).to_string())


def answer(session: Session, order: str, count: int, labels: pd.DataFrame, size_px: float) -> None:
    for window in labelled_windows(session, order, size_px)[:count]:
        own = labels[labels["micrograph"] == Path(session.reviewed.entry(window["key"]).name).name]
        wanted = (np.hypot(own["x"] - window["x"], own["y"] - window["y"]) <= size_px / 4).any()
        session.act(window | {"action": "mark", "verdict": "good" if wanted else "bad"})


def labelled_windows(session: Session, order: str, border_px: float) -> list[dict]:
    """Return the gallery's first windows, less those in the border, where labels have gaps."""
    pages = (
        session.view.resources["gallery"]({"order": order, "start": k * PAGE}) for k in range(2)
    )
    windows = []
    for window in (window for page in pages for window in page["windows"]):
        height, width = summary_of(session.reviewed.entry(window["key"])).shape
        x, y = window["x"], window["y"]
        windows += [window] * (min(x, y, width - x, height - y) >= border_px)
    return windows


def f1(run: Path, labels: pd.DataFrame, diameter_px: float) -> float:
    found = run / "picks.csv"
    return faintly.evaluate(found, labels, within_px=diameter_px / 4, border_px=diameter_px).f1


if __name__ == "__main__":
    harness.main(report, large_run, clicks)
