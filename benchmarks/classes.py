"""2D classes against RELION's Class2D, their selection, their scaling, and micrographs' grades."""

import sys
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import starfile
from harness import DATA, FAINTLY, goal, main, measure

import faintly

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted_stacks import planted_stack, purity

CLASS_2D = (
    "relion_refine --i stack.star --o Class2D/run --ctf --iter 25 --tau2_fudge 2 "
    "--particle_diameter 250 --flatten_solvent --zero_mask --oversampling 1 --psi_step 12 "
    "--offset_range 5 --offset_step 2 --norm --scale --j 1 --pool 30 --preread_images "
    "--dont_check_norm"
)
DIAMETERS_PX = {"betagal": 108, "klh": 180, "ribosome": 56, "apoferritin": 76}
# What a refinement adds to a table of particles.
REFINED = """CoordinateX CoordinateY AutopickFigureOfMerit CtfMaxResolution CtfFigureOfMerit
CtfBfactor CtfScalefactor PhaseShift GroupNumber AngleRot AngleTilt AnglePsi OriginXAngst
OriginYAngst ClassNumber NormCorrection LogLikeliContribution MaxValueProbDistribution
NrOfSignificantSamples"""


def ribosomes(count, **options):
    """Eight views of the 70S map at box 64, at a signal-to-noise ratio of 0.03, a fifth noise."""
    volume = mrcfile.read(DATA / "cryo/maps/clean70SRibosome_vol_65p.mrc")[:64, :64, :64]
    return planted_stack(count, volume=volume.clip(0), **options)


def classify(scratch, table, classes, folder="ours"):
    options = ("--classes", classes, "-o", folder, "-j", 1, "--overwrite")
    return measure(*FAINTLY, "classify", table, *options, cwd=scratch)


def classes_in(path):
    particles = starfile.read(path)["particles"]
    place = particles["rlnImageName"].str.partition("@")[0].astype(int)
    return particles["rlnClassNumber"].to_numpy()[np.argsort(place.to_numpy())]


def _against_relion(scratch, share, quick):
    """Both programs sort a `share` of 2,000 particles, and RELION's time is scaled up to all.

    Its work for each particle is the same but for the resolution, which rises with their number.
    """
    count, classes, views = (24, 2, 1) if quick else (2000, 16, 8)
    stack = ribosomes(round(share * count), views=views)
    stack.write(scratch / "stack.star")
    (scratch / "Class2D").mkdir()
    theirs = measure(*CLASS_2D.split(), "--K", classes, cwd=scratch)
    classify(scratch, "stack.star", classes)
    pure, as_pure = (
        purity(classes_in(scratch / name), stack.kind)
        for name in ("ours/particles.star", "Class2D/run_it025_data.star")
    )
    print(f"{len(stack.kind)} particles, {views} views, {classes} classes: RELION {theirs}")
    goal("purity", pure, at_least=as_pure)
    ours = classify(scratch, ribosomes(count, views=views).write(scratch / "all.star"), classes)
    print(f"{count} particles: faintly {ours}; RELION {theirs.cpu_s / share:.0f} s")
    goal("RELION's CPU time over ours", theirs.cpu_s / share / ours.cpu_s, at_least=150)


def against_relion(scratch, quick):
    """With a fifth of the stack, which takes RELION about 3 minutes."""
    _against_relion(scratch, 0.2, quick)


def against_relion_in_full(scratch, quick):
    """Run only when named, as RELION takes about 20 minutes."""
    _against_relion(scratch, 1, quick)


def selection(scratch, quick):
    """With 20% noise and 10% ice, and then with nothing but noise."""
    count = 100 if quick else 2000
    for snr in (0.03, 0.015):
        stack = ribosomes(count, ice=0.1, snr=snr, seed=1)
        found = faintly.classify(stack.write(scratch / f"{snr}.star"), classes=16).particles
        print(f"At {snr}, the purity is {purity(found['class_number'], stack.kind):.3f}.")
        goal("particles kept", found["kept"][stack.kind >= 0].mean(), at_least=0.9)
        goal("others kept", found["kept"][stack.kind < 0].mean(), at_most=0.1)
    noise = ribosomes(count, noise=1.0).write(scratch / "noise.star")
    goal(
        "good classes in noise",
        faintly.classify(noise, classes=16).classes["kept"].sum(),
        at_most=0,
    )


def scaling(scratch, quick):
    costs = []
    for count in (50, 500) if quick else (2000, 20_000):
        costs.append(classify(scratch, ribosomes(count).write(scratch / f"{count}.star"), 16))
        print(f"{count} particles: {costs[-1]}")
    goal("time for ten times the particles", costs[1].cpu_s / costs[0].cpu_s, at_most=11)


def write_large_table(path, count):
    """A refinement's table, each row with its own CTF, that names 1,000 images over and over."""
    tables, rng = starfile.read(ribosomes(1000).write(path)), np.random.default_rng(0)
    rows = tables["particles"].iloc[np.arange(count) % 1000].reset_index(drop=True)
    rows["rlnDefocusU"] += rng.normal(0, 10, count)
    rows["rlnMicrographName"] = [
        f"MotionCorr/job002/Movies/mic_{n // 200:06}.mrc" for n in rows.index
    ]
    more = {f"rln{name}": rng.random(count) for name in REFINED.split()}
    starfile.write(tables | {"particles": rows.assign(**more)}, path)


def _memory(scratch, count, classes, quick):
    write_large_table(scratch / "large.star", 1000 if quick else count)
    cost = classify(scratch, "large.star", 4 if quick else classes)
    print(f"{count:,} particles in {classes} classes: {cost}")
    goal("peak memory for 500,000, MB", cost.peak_mb * 500_000 / count, at_most=2000)


def memory(scratch, quick):
    """Four times the peak for 125,000 particles. That errs high, as start-up counts four times."""
    _memory(scratch, 125_000, 16, quick)


def memory_in_full(scratch, quick):
    """Run only when named, as it takes about 9 minutes."""
    _memory(scratch, 500_000, 50, quick)


def real_specimens(scratch, quick):
    """Picks before and after selection, matched within a quarter of the diameter."""
    print(
        "| Specimen | Picks | Precision | Selected | Recall | Selected |\n|---|---|---|---|---|---|"
    )
    for name in ["klh"] if quick else DIAMETERS_PX:
        specimen, diameter_px = DATA / "cryo" / name, DIAMETERS_PX[name]
        picks, classes = scratch / name, scratch / f"{name}-classes"
        measure(
            *FAINTLY, "pick", specimen / "images", "--diameter", f"{diameter_px}px", "-o", picks
        )
        measure(*FAINTLY, "classify", picks, "-o", classes)
        options = {
            "within_px": diameter_px / 4,
            "border_px": diameter_px,
            "images": specimen / "images",
        }
        a, b = (
            faintly.evaluate(run, specimen / "labels.csv", **options) for run in (picks, classes)
        )
        count = pd.read_csv(classes / "classes.csv")["count"].sum()
        scores = (a.precision, b.precision, a.recall, b.recall)
        print(
            f"| {name} | {count} | {' | '.join(f'{score:.3f}' for score in scores)} |", flush=True
        )


def grades(scratch, quick):
    """Each graded micrograph is picked alone, with no diameter given."""
    agree = 0
    for path in sorted((DATA / "cryo/unlabelled/graded").glob("*/*"))[:: 18 if quick else 1]:
        measure(*FAINTLY, "pick", path, "-o", scratch / path.stem)
        row = pd.read_csv(scratch / path.stem / "micrographs.csv", keep_default_na=False).iloc[0]
        agree += row["accepted"] == (path.parent.name in ("good", "decent"))
        print(f"{path.parent.name}: {row['rejected_for'] or 'accepted'}", flush=True)
    goal("grades that agree with the lab's, of 18", agree, at_least=15)


if __name__ == "__main__":
    named = [part for part in (memory_in_full, against_relion_in_full) if part.__name__ in sys.argv]
    main(selection, scaling, real_specimens, grades, memory, against_relion, *named)
