"""AffinityRank: accuracy on the public specimens, then speed and memory on simulated runs."""

import os

import numpy as np
import pandas as pd
from harness import DATA, FAINTLY, goal, main, measure

import faintly
from faintly.model.length import Length
from faintly.model.marks import Marks
from faintly.model.picking import PickSettings
from faintly.store.pick_run import Picks
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.function import candidate_table
from faintly.workflows.pick.options import PickOptions
from faintly.workflows.pick.sources import Decoded, image_sources
from faintly.workflows.rank.pipeline import learn_ranking

DIAMETERS_PX = {"ribosome": 56, "betagal": 108, "apoferritin": 76, "klh": 180, "negative-stain": 44}


def picked(scratch, specimen, method):
    run, diameter = scratch / f"{specimen}-{method}", f"{DIAMETERS_PX[specimen]}px"
    options = ["--diameter", diameter, "--method", method, "-o", run, "-j", 1]
    options += ["--bright"] * (specimen == "negative-stain")
    measure(*FAINTLY, "pick", DATA / "cryo" / specimen / "images", *options)
    return run


def labels_of(specimen):
    return pd.read_csv(DATA / "cryo" / specimen / "labels.csv")


def scored(found, labels, specimen):
    diameter_px = DIAMETERS_PX[specimen]
    images = [DATA / "cryo" / specimen / "images"]
    reach = {"within_px": diameter_px / 4, "border_px": diameter_px}
    shapes = {p.name: faintly.read_micrograph(p).pixels.shape for p in images[0].iterdir()}
    return faintly.evaluate(found, labels, image_shape=shapes, **reach)


def cell(*scores):
    means = np.mean([(score.average_precision, score.f1) for score in scores], axis=0)
    return "{:.3f} / {:.3f}".format(*means)


def self_seeded(scratch, quick):
    """`doglfc-affinity` against `doglfc`."""
    print("| Average precision / F1 | doglfc | doglfc-affinity |\n|---|---|---|")
    wins = 0
    for specimen in ["negative-stain"] if quick else DIAMETERS_PX:
        plain, ranked = (
            scored(picked(scratch, specimen, method), labels_of(specimen), specimen)
            for method in ("doglfc", "doglfc-affinity")
        )
        wins += ranked.average_precision > plain.average_precision
        print(f"| {specimen} | {cell(plain)} | {cell(ranked)} |", flush=True)
    goal("specimens on which doglfc-affinity is ahead", wins, at_least=3)


def klh_side_views(scratch, quick):
    """The paper's test: one micrograph's side views are complete examples for the other five."""
    run, sides = picked(scratch, "klh", "auto"), labels_of("klh").query("view == 'side'")
    print(
        "| Example | Average precision | 1 − precision | False negative rate |\n|---|---|---|---|"
    )
    rows = []
    for name, examples in list(sides.groupby("micrograph"))[: 1 if quick else None]:
        table = faintly.rank(run, examples, complete=True)
        score = scored(table, sides[sides.micrograph != name], "klh")
        rows.append((score.average_precision, 1 - score.precision, 1 - score.recall))
        print("| {} | {:.3f} | {:.1%} | {:.1%} |".format(name, *rows[-1]), flush=True)
    precision, wrong, missed = np.transpose(rows)
    goal("average precision, worst example", precision.min(), at_least=0.92)
    for title, rates in (("1 − precision", wrong), ("false negative rate", missed)):
        goal(f"{title}, mean", rates.mean(), at_most=0.12)
        goal(f"{title}, worst example", rates.max(), at_most=0.12)


def two_kinds(_, quick):
    """Ten good marks on side views and ten bad ones on top views, as the review sends them."""
    paths, labels = sorted((DATA / "cryo/klh/images").iterdir()), labels_of("klh")
    plan = picking.plan(
        image_sources(paths), PickOptions(PickSettings(diameter=Length(180, 180, "px")))
    )
    model = plan.learn(plan.sources, Decoded())
    found = {source.name: picking.pick_one(source, model, plan.settings) for source in plan.sources}
    rates = []
    for draw in range(1 if quick else 20):
        clicks = labels.groupby("view").sample(10, random_state=draw)
        marks = {
            source.name: Marks(
                *(own[own.view == view][["x", "y"]].to_numpy() for view in ("side", "top"))
            )
            for source in plan.sources
            if len(own := clicks[clicks.micrograph == source.path.name])
        }
        ranking = learn_ranking(plan.sources, lambda source: found[source.name], marks)
        ranked = [Picks.of(ranking.apply(s, found[s.name], plan.settings)) for s in plan.sources]
        score = scored(candidate_table(plan.sources, ranked), labels.query("view == 'side'"), "klh")
        rates.append((score.precision, score.recall))
    precision, recall = np.transpose(rates)
    print(f"worst draw: {precision.min():.2f} and {recall.min():.2f}")
    goal("share of the picks that are side views", precision.mean(), at_least=0.9)
    goal("share of the side views that are kept", recall.mean(), at_least=0.85)


def ten_clicks(scratch, quick):
    """Ten random labels of one micrograph as examples, averaged over three micrographs."""
    print("| Average precision / F1 | auto | and clicks | doglfc | and clicks |")
    print("|---|---|---|---|---|")
    for specimen in ["negative-stain"] if quick else DIAMETERS_PX:
        runs, labels = (
            [picked(scratch, specimen, m) for m in ("auto", "doglfc")],
            labels_of(specimen),
        )
        tasks = {specimen: labels}
        if "view" in labels:
            tasks[f"{specimen}, side views"] = labels.query("view == 'side'")
        for title, wanted in tasks.items():
            clicks = [rows.sample(10, random_state=0) for _, rows in wanted.groupby("micrograph")]
            cells = []
            for run in runs:
                after = [scored(faintly.rank(run, ten), wanted, specimen) for ten in clicks[:3]]
                cells += [cell(scored(run, wanted, specimen)), cell(*after)]
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


def ranking_cost(folder, micrographs):
    """Return the cost of `faintly rank` from ten clicks, and the number of windows it ranked."""
    run, clicks = folder / f"run{len(micrographs)}", folder / "clicks.csv"
    (listing := folder / "list.txt").write_text("\n".join(map(str, micrographs)))
    measure(*FAINTLY, "pick", listing, "--method", "doglfc", "--diameter", "20px", "-o", run)
    pd.read_csv(folder / "made/truth.csv")[:10].to_csv(clicks, index=False)
    cost = measure(*FAINTLY, "rank", run, "--examples", clicks)
    windows = pd.read_csv(run / "micrographs.csv")["candidates"].sum()
    print(f"{len(micrographs):,} micrographs, {windows:,} windows: {cost}", flush=True)
    return cost


def simulated(folder, count, side_px):
    options = ("--count", count, "--size", side_px, "--diameter", "20px", "-o", folder / "made")
    measure(*FAINTLY, "simulate", "micrographs", *options)
    return sorted((folder / "made").glob("*.mrc"))


def speed(scratch, quick):
    """The paper's 30,000 windows and ten times as many, start-up and tables included."""
    micrographs = simulated(scratch, *((10, 256) if quick else (300, 832)))
    few, many = (ranking_cost(scratch, micrographs[:n]) for n in (len(micrographs) // 10, None))
    goal("30,000 windows, CPU seconds", few.cpu_s, at_most=10)
    goal("300,000 windows over 30,000", many.cpu_s / few.cpu_s, at_most=12)
    goal("peak memory, MB", many.peak_mb, at_most=2000)


def memory(scratch, quick):
    """A run of 10,000 micrographs, which are links to 100 different ones."""
    micrographs = simulated(scratch, *((2, 256) if quick else (100, 448)))
    links = [scratch / f"link{index}.mrc" for index in range(99 * len(micrographs))]
    for index, link in enumerate(links):
        os.link(micrographs[index % len(micrographs)], link)
    goal("peak memory, MB", ranking_cost(scratch, micrographs + links).peak_mb, at_most=2000)


if __name__ == "__main__":
    main(self_seeded, klh_side_views, two_kinds, ten_clicks, speed, memory)
