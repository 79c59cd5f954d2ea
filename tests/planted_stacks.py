"""Stacks of particles whose views, angles and shifts are known, among noise, ice and edges."""

from dataclasses import dataclass

import mrcfile
import numpy as np
import pandas as pd
import starfile
from scipy import fft

from faintly.cryo.ctf import ctf_filter
from faintly.cryo.maps.projection import Projector, random_views
from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.model.micrograph import Ctf

NOISE, ICE, EDGE = -1, -2, -3


@dataclass
class Stack:
    images: np.ndarray
    ctfs: list
    kind: np.ndarray
    psi_deg: np.ndarray
    origin_px: np.ndarray
    pixel_size_a: float

    def write(self, path, **more):
        """Write the images beside a STAR file that gives the CTFs and no poses."""
        mrcfile.write(path.with_suffix(".mrcs"), self.images, voxel_size=self.pixel_size_a)
        optics = {"OpticsGroup": 1, "OpticsGroupName": "a", "ImageSize": self.images.shape[1]}
        optics |= {"Voltage": 300.0, "SphericalAberration": 2.7, "AmplitudeContrast": 0.1}
        optics |= {"ImagePixelSize": self.pixel_size_a, "ImageDimensionality": 2}
        rows = {
            "ImageName": [f"{n + 1}@{path.stem}.mrcs" for n in range(len(self.images))],
            "DefocusU": [ctf.defocus_u_a for ctf in self.ctfs],
            "DefocusV": [ctf.defocus_v_a for ctf in self.ctfs],
            "DefocusAngle": [ctf.angle_deg for ctf in self.ctfs],
            "OpticsGroup": 1,
        }
        tables = {"optics": pd.DataFrame([optics]), "particles": pd.DataFrame(rows | more)}
        starfile.write({name: table.add_prefix("rln") for name, table in tables.items()}, path)
        return path


def planted_stack(
    count, *, volume=None, views=8, snr=0.03, noise=0.2, ice=0.0, edges=0.0, shift_px=2.0, seed=0
):
    """`snr` is a particle's variance over its box, against the noise's. Boxes are 320 Å wide."""
    rng = np.random.default_rng(seed)
    volume = np.pad(built_in_shape(48), 8) if volume is None else volume
    size = len(volume)
    pixel_size_a = 320 / size
    shares = [noise, ice, edges, *[(1 - noise - ice - edges) / views] * views]
    kind = rng.choice([NOISE, ICE, EDGE, *range(views)], count, p=shares)
    angles = random_views(views, rng)[np.maximum(kind, 0)]
    angles[:, 2] = rng.uniform(-180, 180, count)
    origin_px = rng.normal(0, shift_px, (count, 2))
    ctfs = [Ctf(u, u - 500, rng.uniform(0, 180)) for u in rng.uniform(1e4, 3e4, count)]
    transfer = np.array([ctf_filter(ctf, (size, size), pixel_size_a) for ctf in ctfs])
    clean = Projector(volume).project(angles).astype(np.float32)
    x, y = 2j * np.pi * origin_px.T[..., None, None]
    transfer = transfer * np.exp(x * fft.rfftfreq(size) + y * fft.fftfreq(size)[:, None])
    spread = fft.irfft2(fft.rfft2(clean[:64]) * transfer[:64], (size, size)).std()
    peak = np.percentile(clean[:64], 99)
    clean[kind == NOISE] = 0
    for row in np.flatnonzero(kind < NOISE):
        clean[row] = peak * (_ice if kind[row] == ICE else _edge)(size, rng)
    images = fft.irfft2(fft.rfft2(clean) * transfer, (size, size)) * np.sqrt(snr) / spread
    images = (images + rng.normal(size=images.shape)).astype(np.float32)
    return Stack(images, ctfs, kind, angles[:, 2], origin_px, pixel_size_a)


def purity(member_of, kind):
    """Return the share of the windows that are of their class's commonest kind."""
    return pd.crosstab(np.asarray(member_of), kind).max(axis=1).sum() / len(kind)


def _axes(size, rng):
    y, x = (np.indices((size, size)) - size // 2) / size
    turn = rng.uniform(0, 2 * np.pi)
    return x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)


def _ice(size, rng):
    """An ellipsoid of any size near the particle's, and up to three times as dense."""
    along, across = _axes(size, rng)
    radius = rng.uniform(0.12, 0.4)
    inside = 1 - (along / radius) ** 2 - (across / radius / rng.uniform(0.7, 1)) ** 2
    return rng.uniform(1, 3) * np.sqrt(np.maximum(inside, 0))


def _edge(size, rng):
    along, _ = _axes(size, rng)
    return rng.uniform(0.5, 1.5) * np.exp(-((along / rng.uniform(0.06, 0.12)) ** 2))
