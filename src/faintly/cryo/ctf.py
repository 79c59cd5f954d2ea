"""The contrast transfer function, with RELION's sign: that of a white particle."""

import math

import numpy as np

from faintly.model.arrays import FloatArray
from faintly.model.micrograph import Ctf


def wavelength_a(voltage_kv: float) -> float:
    """Return the electron's relativistic wavelength."""
    volts = 1000 * voltage_kv
    return 12.2643247 / math.sqrt(volts * (1 + 0.978466e-6 * volts))


def ctf_at(ctf: Ctf, x_per_a: FloatArray, y_per_a: FloatArray) -> FloatArray:
    """Return the CTF at frequencies in cycles per ångström, whose two components broadcast."""
    wavelength = wavelength_a(ctf.voltage_kv)
    mean = math.pi * wavelength * ctf.defocus_a
    astigmatism = math.pi * wavelength * (ctf.defocus_u_a - ctf.defocus_v_a) / 2
    twice_angle = 2 * math.radians(ctf.angle_deg)
    cosine, sine = astigmatism * math.cos(twice_angle), astigmatism * math.sin(twice_angle)
    aberration = math.pi / 2 * ctf.cs_mm * 1e7 * wavelength**3
    offset = math.radians(ctf.phase_shift_deg) + math.asin(ctf.amplitude_contrast)
    x2, y2 = x_per_a**2, y_per_a**2
    phase = (mean + cosine) * x2 + ((mean - cosine) * y2 + offset)
    phase += 2 * sine * x_per_a * y_per_a
    phase -= aberration * (x2 + y2) ** 2
    return np.sin(phase, out=phase)


def ctf_filter(ctf: Ctf, shape: tuple[int, int], pixel_size_a: float) -> FloatArray:
    """Return the CTF on the `rfft2` grid of a (y, x) image, in float32."""
    x_per_a = np.fft.rfftfreq(shape[1], pixel_size_a).astype(np.float32)
    y_per_a = np.fft.fftfreq(shape[0], pixel_size_a).astype(np.float32)
    return ctf_at(ctf, x_per_a, y_per_a[:, None])
