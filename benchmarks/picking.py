"""Picking: accuracy on the public specimens and on simulations, and speed beside RELION."""

import gzip
import os
import shutil
import sys
import time
from pathlib import Path

import harness
import mrcfile
import numpy as np
import pandas as pd
import tifffile
from harness import DATA, FAINTLY, goal, measure
from scipy.ndimage import gaussian_filter

import faintly
from faintly.core.fourier import sum_blocks
from faintly.cryo.maps.projection import Projector, even_views
from faintly.cryo.simulation.micrographs import Specimen, built_in_shape, diameter_in_voxels
from faintly.io.images.mrc import read_stack, write_mrc
from faintly.io.relion.star import read_star, star_text

# Diameter in pixels, and the goals for average precision and F1.
SPECIMENS = {
    "ribosome": (56, 0.849, 0.85),
    "betagal": (108, 0.858, 0.851),
    "apoferritin": (76, 0.987, 0.97),
    "klh": (180, 0.966, 0.894),
    "negative-stain": (44, 0.916, 0.855),
    "viral": (60, 0.45, 0.55),
    "apoferritin-low-dose": (76, 0.53, 0.58),
}
NOISE = {"ribosome": 1.5, "betagal": 1.1, "apoferritin": 1.5, "klh": 1.6}
LOG = ("--LoG", "--LoG_diam_min", 180, "--LoG_diam_max", 220)
AUTOPICK = ("relion_autopick", "--pickname", "autopick", "--shrink", 0, "--lowpass", 20)
_STARTING = (
    "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; "
    "import onnxruntime, faintly.cli.app, faintly.workflows.pick.run, "
    "faintly.cryo.picking.auto.modelling"
)


def scored(name: str, scale: float | None = 1.0, **options: object):
    folder, diameter_px = DATA / "cryo" / name, SPECIMENS[name][0]
    given_px = scale and scale * diameter_px
    table = faintly.pick(
        folder / "images", diameter_px=given_px, bright=name == "negative-stain", **options
    )
    return faintly.evaluate(
        table, folder / "labels.csv", within_px=diameter_px / 4, border_px=diameter_px
    )


def accuracy(_: Path, quick: bool) -> None:
    """The default, with the diameter right, a quarter off either way, and left out."""
    for name, (_, least_precision, least_f1) in list(SPECIMENS.items())[: 1 if quick else None]:
        result = scored(name)
        goal(f"{name}, average precision", result.average_precision, at_least=least_precision)
        goal(f"{name}, F1", result.f1, at_least=least_f1)
        goal(f"{name}, F1 under the best cutoff's", result.best_f1 - result.f1, at_most=0.03)
        others = [scored(name, scale).average_precision for scale in (0.75, 1.25, None)]
        print(f"        diameter x 0.75, x 1.25, left out: {np.round(others, 3)}")
        goal(f"{name}, worst cost of those", result.average_precision - min(others), at_most=0.03)


def with_noise(name: str, strength: float) -> tuple[list, pd.DataFrame, float]:
    """Return a specimen's images, labels and diameter, binned and with white noise added.

    At the particles' scale, the noise is `strength` times all that the image held.
    """
    block, rng = round(SPECIMENS[name][0] / 22), np.random.default_rng(1)
    paths, images = sorted((DATA / "cryo" / name / "images").iterdir()), []
    diameter_px = SPECIMENS[name][0] / block
    for path in paths:
        image = sum_blocks(faintly.read_micrograph(path).pixels, block)
        noise = rng.standard_normal(image.shape, np.float32)
        seen = gaussian_filter(image, diameter_px / 10) - gaussian_filter(image, diameter_px)
        gain = strength * seen.std() / gaussian_filter(noise, diameter_px / 10).std()
        images.append(image + gain * noise)
    labels = pd.read_csv(DATA / "cryo" / name / "labels.csv")
    labels["micrograph"] = labels.micrograph.map({path.name: i for i, path in enumerate(paths)})
    labels[["x", "y"]] = (labels[["x", "y"]] + 0.5) / block - 0.5
    return images, labels, diameter_px


def fainter(_: Path, quick: bool) -> None:
    """Real particles at the limit of visibility, from sparse to touching: is the cutoff right?"""
    for name, strength in list(NOISE.items())[: 1 if quick else None]:
        images, labels, diameter_px = with_noise(name, strength)
        shapes = {str(index): image.shape for index, image in enumerate(images)}
        limits = {"within_px": diameter_px / 4, "border_px": diameter_px, "image_shape": shapes}
        result = faintly.evaluate(faintly.pick(images, diameter_px=diameter_px), labels, **limits)
        print(f"{name} with noise: {result.average_precision:.3f} / {result.f1:.3f}")
        goal("F1 under the best cutoff's", result.best_f1 - result.f1, at_most=0.03)


def examples(_: Path, quick: bool) -> None:
    """One micrograph's labels as examples, complete or twenty of them, scored on the others."""
    print("| Average precision / F1 | None | 20 clicks | Complete |\n|---|---|---|---|")
    for name, (diameter_px, *_) in list(SPECIMENS.items())[: 1 if quick else None]:
        labels = pd.read_csv(DATA / "cryo" / name / "labels.csv")
        first = labels.micrograph == labels.micrograph.min()
        if first.all():
            continue
        cells = []
        for options in (
            {},
            {"examples": labels[first].sample(frac=1, random_state=0)[:20]},
            {"examples": labels[first], "examples_complete": True},
        ):
            table = faintly.pick(
                DATA / "cryo" / name / "images", diameter_px=diameter_px, **options
            )
            limits = {"within_px": diameter_px / 4, "border_px": diameter_px}
            result = faintly.evaluate(table, labels[~first], **limits)
            cells.append(f"{result.average_precision:.3f} / {result.f1:.3f}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def methods(_: Path, quick: bool) -> None:
    """Average precision / F1 of each of the paper's methods."""

    def row(label: str, names: list[str], **options: object) -> None:
        results = (scored(name, **options) for name in names)
        cells = (f"{result.average_precision:.2f} / {result.f1:.2f}" for result in results)
        print(f"| {label} |", " | ".join(cells), "|", flush=True)

    names = list(SPECIMENS)[: 1 if quick else 5]
    print("| |", " | ".join(names), "|")
    row("doglfc --filter-scale 1", names, method="doglfc", filter_scale=1)
    for method in ("dog", "doglfc", "doglfc-centred", "doglfc-affinity", "doglfc-template"):
        row(method, names, method=method)
    reference = DATA / "cryo" / "maps" / "clean70SRibosome_vol_65p.mrc"
    row("auto, with a 70S map", ["ribosome"], references=reference)


def junk(_: Path, __: bool) -> None:
    folder = DATA / "cryo" / "unlabelled" / "ice-ball"
    table = faintly.pick(folder / "Ucsf_stack_1142_DW.mrc", diameter_px=30)
    mask = read_stack(folder / "contamination_mask.mrc")[0][0] > 0.5
    x, y = table.loc[table.kept, ["x", "y"]].round().astype(int).to_numpy().T
    print(f"{len(x)} picks around the ball of ice")
    goal("share of them in its mask", mask[y, x].mean(), at_most=0.01)


def simulate(folder: Path, *options: object) -> None:
    measure(*FAINTLY, "simulate", "micrographs", "-o", folder, "-j", 1, *options)


def faint(scratch: Path, quick: bool) -> None:
    """Barely visible particles in raw noise, from 0.8 to 3 µm, with ice, carbon and two empties."""
    size = ("--size", 768 if quick else 2048, "--diameter", "100px")
    simulate(scratch / "in", *size, "--count", 14, "--empty", 2, "--contrast", 0.6, "--seed", 71)
    truth = pd.read_csv(scratch / "in" / "truth.csv")
    os.chdir(scratch / "in")
    table = faintly.pick("micrographs.star", diameter_px=100)
    result = faintly.evaluate(table, truth, within_px=25, border_px=100)
    print(f"faintly: average precision {result.average_precision:.3f}, F1 {result.f1:.3f}")
    labelled = result.labelled.merge(truth, how="left")
    recall = labelled.groupby(
        pd.qcut(np.cos(np.radians(labelled.tilt_deg)), 5), observed=True
    ).hit.mean()
    goal("spread of recall over five bands of tilt", np.ptp(recall), at_most=0.15)
    counts = table.groupby("micrograph").kept.sum()
    full = counts.index.isin(truth.micrograph)
    goal(
        "picks in empty micrographs over those in full",
        counts[~full].mean() / counts[full].mean(),
        at_most=0.05,
    )
    if shutil.which("relion_autopick"):
        peers = []
        for low, high in ((120, 160), (150, 190), (180, 220)):
            sizes = ("--LoG_diam_min", low, "--LoG_diam_max", high)
            measure(*AUTOPICK, "--i", "micrographs.star", "--odir", f"LoG{low}/", "--LoG", *sizes)
            peers.append(
                faintly.evaluate(
                    f"LoG{low}", truth, within_px=25, border_px=100, image_shape=(size[1],) * 2
                )
            )
        precision, f1 = max(p.average_precision for p in peers), max(p.best_f1 for p in peers)
        goal(
            "average precision over tuned RELION LoG's",
            result.average_precision,
            at_least=round(precision, 3),
        )
        goal("F1 over RELION's at its best cutoff", result.f1, at_least=round(f1, 3))
    os.chdir(scratch.parent)


def project(folder: Path, size: str, count: int) -> None:
    """Simulate eight micrographs with 200 px particles, and list `count` links to them."""
    simulate(folder, "--size", size, "--diameter", "200px", "--count", 8)
    blocks = read_star(folder / "micrographs.star")
    rows = pd.DataFrame(blocks["micrographs"]).iloc[np.arange(count) % 8]
    (folder / "mics").mkdir()
    names = [f"mics/m{index:03}.mrc" for index in range(count)]
    for original, name in zip(rows.rlnMicrographName, names, strict=True):
        os.link(folder / Path(original).name, folder / name)
    for listing, share in (("all", 1), ("few", 20), ("fewer", 100)):
        listed = rows.assign(rlnMicrographName=names)[: max(1, count // share)]
        (folder / f"{listing}.star").write_text(star_text(blocks | {"micrographs": listed}))


def relion_s(folder: Path, *options: object) -> float:
    """Return RELION's CPU time for all, from that for a twentieth and a hundredth: it is slow."""
    few, fewer = (
        measure(*AUTOPICK, "--i", f"{name}.star", "--odir", f"{name}/", *options, cwd=folder)
        for name in ("few", "fewer")
    )
    total_s = few.cpu_s + (few.cpu_s - fewer.cpu_s) * 0.95 / 0.04
    print(f"RELION: a twentieth of them {few}; all {total_s:.1f} s CPU")
    return total_s


def ours(folder: Path, listing: str, method: str, *options: object) -> harness.Cost:
    shutil.rmtree(folder / "run", ignore_errors=True)
    arguments = (listing, "--diameter", "200px", "--method", method, *options, "-j", 1, "-o", "run")
    return measure(*FAINTLY, "pick", *arguments, cwd=folder)


def speed(scratch: Path, quick: bool) -> None:
    """200 micrographs, start-up and report included."""
    for size in ("1024",) if quick else ("4096", "5760x4092"):
        folder = scratch / size
        project(folder, size, 10 if quick else 200)
        peer_s = relion_s(folder, *LOG)
        for method, least in (("doglfc", 30), ("auto", 40)):
            cost = min((ours(folder, "all.star", method) for _ in range(3)), key=lambda c: c.cpu_s)
            print(f"{size}: {method}: {cost}")
            goal(f"{method}, times faster", peer_s / cost.cpu_s, at_least=least)
            goal("peak memory, MB", cost.peak_mb, at_most=400)
        if size != "5760x4092":
            goal("one micrograph, s", ours(folder, "mics/m000.mrc", "auto").wall_s, at_most=2)
            references(folder)
        shutil.rmtree(folder)


def compressed(scratch: Path, quick: bool) -> None:
    """Ten micrographs, against decoding each once with the library that wrote it."""
    simulate(
        scratch / "made", "--count", 10, "--size", 1024 if quick else 4096, "--diameter", "200px"
    )
    for kind in ("gzip", "LZW"):
        (scratch / kind).mkdir()
    for path in (scratch / "made").glob("*.mrc"):
        pixels = mrcfile.read(path)
        counts = ((pixels - pixels.mean()) / pixels.std() * 8 + 60).astype(np.int16)
        mrcfile.write(scratch / "counts.mrc", counts, overwrite=True)
        packed = gzip.compress((scratch / "counts.mrc").read_bytes(), 1)
        (scratch / "gzip" / f"{path.name}.gz").write_bytes(packed)
        tifffile.imwrite(scratch / "LZW" / f"{path.stem}.tif", counts, compression="lzw")
    start_s = measure(sys.executable, "-c", _STARTING).cpu_s
    for kind, read in (("gzip", mrcfile.read), ("LZW", tifffile.imread)):
        before_s = time.process_time()
        for path in (scratch / kind).iterdir():
            read(path)
        decoding_s, cost = time.process_time() - before_s, ours(scratch, kind, "auto")
        print(f"{kind}: {cost}, of which {start_s:.2f} s start-up; decoding {decoding_s:.2f} s")
        goal(f"{kind}, over decoding", (cost.cpu_s - start_s) / decoding_s, at_most=1.3)


def harder_work(scratch: Path, quick: bool) -> None:
    """Small particles, and a map as reference. Each goal is twice version 0.1's ratio."""
    side, count = (512, 2) if quick else (4096, 10)
    write_mrc(scratch / "map.mrc", built_in_shape(), 5.0)
    for name, diameter, options, least in (
        ("particles of 41 px", "41px", (), 27),
        ("a map as reference", "130px", ("--references", "../map.mrc", "--method", "template"), 4),
    ):
        folder = scratch / diameter
        many = count * (4 if options else 1)
        simulate(folder, "--count", many, "--size", side, "--diameter", diameter)
        blocks = read_star(folder / "micrographs.star")
        some = {column: values[:2] for column, values in blocks["micrographs"].items()}
        (folder / "some.star").write_text(star_text(blocks | {"micrographs": some}))
        peer_s = measure(*AUTOPICK, "--i", "some.star", "--odir", "LoG/", *LOG, cwd=folder).cpu_s
        arguments = ("micrographs.star", "--diameter", diameter, *options, "-j", 1, "-o", "run")
        cost = measure(*FAINTLY, "pick", *arguments, cwd=folder)
        print(f"{many} micrographs, {name}: {cost}; RELION LoG {peer_s * many / 2:.1f} s")
        goal(f"{name}, times faster than LoG", peer_s * many / 2 / cost.cpu_s, at_least=least)


def super_resolution(scratch: Path, quick: bool) -> None:
    shot = Specimen(shape=(1023, 1440), diameter_px=50).micrograph(0)
    zoom = 1 if quick else 8
    write_mrc(scratch / "m.mrc", shot.pixels.repeat(zoom, 0).repeat(zoom, 1), None)
    cost = measure(
        *FAINTLY, "pick", "m.mrc", "--diameter", f"{50 * zoom}px", "-o", "run", cwd=scratch
    )
    goal("one micrograph of 11520 x 8184, peak memory, MB", cost.peak_mb, at_most=400)


def references(folder: Path) -> None:
    shape = built_in_shape()
    voxel_a = Specimen(diameter_px=200).pixel_a * 200 / diameter_in_voxels(shape)
    views = Projector(shape).project(even_views(60)[:5], size=64, voxels_per_px=4 / voxel_a)
    # RELION matches absolute values, in deviations of the noise.
    write_mrc(folder / "refs.mrcs", 0.3 * views / views.max(), 4.0, stack=True)
    search = ("--ref", "refs.mrcs", "--invert", "--ctf", "--ang", 5, "--angpix_ref", 4)
    limits = ("--threshold", 0.05, "--min_distance", 100, "--max_stddev_noise", 1.1)
    peer_s = relion_s(folder, *search, *limits)
    cost = ours(folder, "all.star", "template", "--references", "refs.mrcs")
    print(f"five references: {cost}")
    goal("template, times faster", peer_s / cost.cpu_s, at_least=10)


if __name__ == "__main__":
    harness.main(
        accuracy,
        fainter,
        examples,
        methods,
        junk,
        faint,
        speed,
        compressed,
        harder_work,
        super_resolution,
    )
