"""From picks to a map: the picking paper's experiment, then speed against RELION."""

from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import starfile
from harness import DATA, FAINTLY, goal, main, measure

import faintly
from faintly.cryo.maps.projection import random_views
from faintly.cryo.resampling import resize_centred
from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.io.inputs import micrograph_sources
from faintly.report import style
from faintly.report.fsc import draw_curves

METHODS = ("auto", "template", "doglfc", "doglfc-affinity")
VOXEL_A, PIXEL_A, DIAMETER_PX, LOWPASS_A = 5.0, 2.5, 96, 30
FIGURE = Path("fsc-by-method.png")


def ribosome(path):
    """Write the 70S map without the negative halo that its high-pass filter left."""
    volume = mrcfile.read(DATA / "cryo/maps/clean70SRibosome_vol_65p.mrc")[:64, :64, :64].clip(0)
    mrcfile.write(path, volume, voxel_size=VOXEL_A)
    return volume


def mapped(sources, picks, volume):
    """Extract picks, find their poses against the low-passed truth, and reconstruct."""
    ctf_of = {source.name: source.ctf for source in sources}
    windows = faintly.extract([s.path for s in sources], picks, box_px=128, scale_to_px=64)
    ctfs = [ctf_of[name] for name in picks["micrograph"]]
    return faintly.reconstruct(
        windows, ctfs=ctfs, pixel_size_a=VOXEL_A, reference=volume, lowpass=LOWPASS_A
    )


def reported(title, made, volume):
    """Print a map's resolutions, and return its curve against the true map."""
    true = faintly.fsc(made.map, volume, pixel_size_a=VOXEL_A)
    found_a = (made.fsc.resolution_a(0.5), made.fsc.resolution_a(0.143), true.resolution_a(0.5))
    cells = " | ".join(f"{value:.1f}" if value else "none" for value in found_a)
    print(f"| {title} | {len(made.angles_deg)} | {cells} |", flush=True)
    return made.fsc.values


def experiment(scratch, quick):
    """Each method's map beside those of its true positives and of the true coordinates."""
    volume, made = ribosome(scratch / "70s.mrc"), scratch / "made"
    options = ("--map", scratch / "70s.mrc", "--pixel-size", PIXEL_A, "--contrast", 0.7, "-o", made)
    sizes = ("--count", 2, "--size", 2048) if quick else ("--count", 24, "--size", 2048)
    measure(*FAINTLY, "simulate", "micrographs", *options, *sizes, "--ice", 6)
    sources, truth = (
        micrograph_sources([made / "micrographs.star"]),
        pd.read_csv(made / "truth.csv"),
    )
    print("| Picks | Count | Halves, 0.5 (Å) | Halves, 0.143 (Å) | Against the truth, 0.5 (Å) |")
    print("|---|---|---|---|---|")
    ideal = reported("true coordinates", mapped(sources, truth, volume), volume)
    with style.figure(8, 5.5) as figure:
        for method, axes in zip(METHODS, figure.subplots(2, 2).flat, strict=True):
            references = scratch / "70s.mrc" if method == "template" else None
            table = faintly.pick(
                made / "micrographs.star",
                diameter_px=DIAMETER_PX,
                method=method,
                references=references,
            )
            picks = faintly.evaluate(table[table.kept], truth, within_px=DIAMETER_PX / 4).matches
            sets = {method: picks, f"{method}, true positives": picks[picks.hit]}
            curves = {
                name: reported(name, mapped(sources, rows, volume), volume)
                for name, rows in sets.items()
            }
            draw_curves(axes, curves | {"true coordinates": ideal}, len(volume), VOXEL_A)
        if not quick:
            FIGURE.write_bytes(style.render(figure, dpi=150))
            print(f"The half maps' curves are in {FIGURE}.")


def pure_noise(scratch, quick):
    """Windows from empty micrographs, matched against the same reference."""
    volume, made = ribosome(scratch / "70s.mrc"), scratch / "made"
    count = 1 if quick else 8
    options = ("--count", count, "--empty", count, "--ice", 0, "--carbon", 0, "--size", 2048)
    scale = ("--pixel-size", PIXEL_A, "--diameter", f"{DIAMETER_PX}px")
    measure(*FAINTLY, "simulate", "micrographs", *options, *scale, "-o", made)
    sources, grid = micrograph_sources([made / "micrographs.star"]), range(64, 2048, 128)
    rows = [(source.name, x, y) for source in sources for x in grid for y in grid]
    noise = mapped(sources, pd.DataFrame(rows, columns=["micrograph", "x", "y"]), volume)
    print(noise.fsc)
    goal("resolution from noise, Å", noise.fsc.resolution_a() or np.inf, at_least=LOWPASS_A)
    matched = faintly.fsc(noise.half1 + noise.half2, volume).values[3:11]
    goal("its mean FSC with the reference, in the matched shells", matched.mean(), at_most=0.143)


def run(command, folder):
    program, *arguments = command.split()
    return measure(*(FAINTLY if program == "faintly" else [program]), *arguments, cwd=folder)


def extraction_speed(scratch, quick):
    """300 particles a micrograph, 256 px shrunk to 64, on one thread, start-up included."""
    for size in ["1024"] if quick else ["4096", "5760x4092"]:
        project, count = scratch / size, 2 if quick else 50
        making = f"--size {size} --diameter 150px --crowding 0.45 --count {count} -o {size}"
        run(f"faintly simulate micrographs {making}", scratch)
        picking = "--method doglfc --diameter 150px --threshold 0 --max-picks 300"
        run(f"faintly pick micrographs.star {picking} -o run", project)
        ours = run("faintly extract run --box 256 --scale-to 64 -o ours -j 1", project)
        command = (
            "relion_preprocess --i micrographs.star --coord_dir run/ --coord_suffix _autopick.star "
            "--part_star theirs/particles.star --part_dir theirs/ --extract --extract_size 256 "
            "--scale 64 --norm --bg_radius 24 --white_dust -1 --black_dust -1 --invert_contrast"
        )
        theirs = run(command, project)
        print(f"{count} micrographs of {size}: faintly {ours}; RELION {theirs}")
        goal("share of RELION's CPU time", ours.cpu_s / theirs.cpu_s, at_most=1 / 3)
        a, b = (
            mrcfile.read(project / side / "micrograph_0000.mrcs") for side in ("ours", "theirs")
        )
        least = min(np.corrcoef(u.ravel(), v.ravel())[0, 1] for u, v in zip(a, b, strict=True))
        goal("lowest correlation with RELION's particles", least, at_least=0.99)
        for path in project.glob("*.mrc"):
            path.unlink()


def write_angles(path, count, box_px, pixel_a):
    rng = np.random.default_rng(0)
    optics = {"OpticsGroup": 1, "OpticsGroupName": "a", "ImageSize": box_px, "Voltage": 300.0}
    optics |= {"SphericalAberration": 2.7, "AmplitudeContrast": 0.1, "ImagePixelSize": pixel_a}
    particles = pd.DataFrame(
        random_views(count, rng), columns=["AngleRot", "AngleTilt", "AnglePsi"]
    )
    particles[["OriginXAngst", "OriginYAngst"]] = rng.uniform(-10, 10, (count, 2))
    particles[["DefocusU", "DefocusV"]] = rng.uniform(8e3, 3e4, (count, 1)) + np.array([0, -1500])
    particles = particles.assign(DefocusAngle=rng.uniform(0, 180, count), OpticsGroup=1)
    tables = {"optics": pd.DataFrame([optics | {"ImageDimensionality": 2}]), "particles": particles}
    starfile.write({name: table.add_prefix("rln") for name, table in tables.items()}, path)


def reconstruction_speed(scratch, quick):
    """5,000 of `relion_project`'s particles at box 128, on one thread, start-up included."""
    count, box_px = (100, 32) if quick else (5000, 128)
    truth = resize_centred(np.pad(built_in_shape(96), 16), box_px)
    mrcfile.write(scratch / "truth.mrc", truth, voxel_size=2)
    write_angles(scratch / "angles.star", count, box_px, 2.0)
    project = "relion_project --i truth.mrc --o p --ang angles.star --angpix 2 --ctf --add_noise"
    run(f"{project} --white_noise 30", scratch)
    faintly.reconstruct(np.ones((2, 8, 8)), angles_deg=np.zeros((2, 3)))  # compile, if need be
    ours = run("faintly reconstruct p.star -o ours -j 1", scratch)
    command = "relion_reconstruct --i p.star --o theirs.mrc --ctf --sym C1 --angpix 2"
    theirs = run(command, scratch)
    print(f"faintly {ours}; RELION {theirs}")
    goal("share of RELION's CPU time", ours.cpu_s / theirs.cpu_s, at_most=0.5)
    a, b = (faintly.fsc(scratch / name, truth).values for name in ("ours/map.mrc", "theirs.mrc"))
    goal(f"mean FSC with the truth, less RELION's {b.mean():.3f}", a.mean() - b.mean(), at_least=0)


def matching_speed(scratch, quick):
    """Finding 5,000 poses at box 48, beside one round of `relion_refine` on as coarse a grid.

    RELION's time is extrapolated from 20 and 80 of the particles.
    """
    count, samples = (100, (2, 6)) if quick else (5000, (20, 80))
    truth = np.pad(built_in_shape(36), 6)
    mrcfile.write(scratch / "truth.mrc", truth, voxel_size=5.8)
    write_angles(scratch / "angles.star", count, len(truth), 5.8)
    project = "relion_project --i truth.mrc --o p --ang angles.star --angpix 5.8 --ctf --add_noise"
    run(f"{project} --white_noise 8", scratch)
    faintly.reconstruct(np.ones((2, 48, 48)), reference=truth)  # compile, if need be
    ours = run("faintly reconstruct p.star --reference truth.mrc -o ours -j 1", scratch)
    tables, theirs_s = starfile.read(scratch / "p.star"), []
    for few in samples:
        starfile.write(tables | {"particles": tables["particles"][:few]}, scratch / "few.star")
        command = (
            "relion_refine --i few.star --o ./theirs --ref truth.mrc --ini_high 30 --ctf "
            "--ctf_corrected_ref --firstiter_cc --iter 1 --healpix_order 2 --oversampling 1 "
            "--offset_range 5 --offset_step 1.6 --particle_diameter 250 --j 1 --dont_check_norm"
        )
        theirs_s.append(run(command, scratch).cpu_s)
    whole_s = np.polyval(np.polyfit(samples, theirs_s, 1), count)
    print(f"faintly {ours}; RELION {whole_s:.0f} s")
    goal("RELION's CPU time over ours", whole_s / ours.cpu_s, at_least=110)
    posed = faintly.reconstruct(scratch / "p.star").map
    a, b = (faintly.fsc(made, truth).values.mean() for made in (scratch / "ours/map.mrc", posed))
    print(f"Mean FSC with the truth: {a:.3f}, and {b:.3f} with the true poses")


if __name__ == "__main__":
    main(experiment, pure_noise, extraction_speed, reconstruction_speed, matching_speed)
