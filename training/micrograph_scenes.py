"""Random patches of micrographs with all that grids hold, and the truth about each.

Lengths are in diameters, as the user would give one. Densities are in units of a particle's mean
thickness. The ranges come from the physics and from looking at real images; none was fitted.
"""

import numpy as np
from micrograph_specimens import Rng, log_uniform, placed, random_poses, scattered, thickness
from scipy import fft, ndimage
from scipy.special import fresnel

from faintly.core.fourier import frequencies, wide_blur
from faintly.cryo.picking.network_input import NETWORK_DIAMETER_PX, OUTPUTS, network_input
from faintly.cryo.picking.shrink import flatten

PATCH_PX, _MARGIN_PX = 144, 8
_SIDE_PX = PATCH_PX + 2 * _MARGIN_PX
_SIDE = _SIDE_PX / NETWORK_DIAMETER_PX
_Y, _X = np.indices((_SIDE_PX,) * 2, np.float32) / NETWORK_DIAMETER_PX
_CYCLES = frequencies((_SIDE_PX,) * 2) * NETWORK_DIAMETER_PX
_CENTRE_BLUR = 0.13
# How far a matched filter sees a particle above the shot noise: barely, usually, plainly.
_SIGMAS = ((2, 7), (6, 15), (10, 80))
# A particle's length over the diameter that was given: about right, rough, and far too large.
_SIZES = ((0.72, 1.2), (0.4, 1.5), (1.5, 3.2))


class Scene:
    """A specimen being built up: its projected density, the beam that lights it, and its masks."""

    def __init__(self, rng: Rng, particle: np.ndarray, stained: bool) -> None:
        self.rng, self.particle, self.stained = rng, particle, stained
        self.density, self.amplitude = np.zeros((2, _SIDE_PX, _SIDE_PX), np.float32)
        self.lit = np.ones_like(self.density)
        self.masks = {name: np.zeros(self.density.shape, bool) for name in OUTPUTS[2:]}
        self.size = float(log_uniform(rng, *_SIZES[rng.choice(3, p=[0.56, 0.37, 0.07])]))
        if len(particle) == 2:  # only its size tells a smooth sphere from ice
            self.size = rng.uniform(0.8, 1.2)
        self.sigmas = log_uniform(rng, *_SIGMAS[rng.choice(3, p=[0.28, 0.38, 0.34])])
        poses = random_poses(rng, 4)
        xy = _SIDE * np.array([(0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75)])
        self.lone = _drawn(placed(particle, poses, xy, self.size))
        self.unit = float((self.lone**2).sum() / self.lone.sum())
        self.lone /= self.unit
        area = np.count_nonzero(wide_blur(self.lone, 1) > 0.2) / 4 / NETWORK_DIAMETER_PX**2
        self.girth = min(2 * (area / np.pi) ** 0.5, self.size)
        self.centres = np.empty((0, 3))

    def field(self, blur: float) -> np.ndarray:
        """Return smooth noise with a spread of 1."""
        white = self.rng.standard_normal(self.density.shape, np.float32)
        smooth = wide_blur(white, round(blur * NETWORK_DIAMETER_PX * 2) / 2 or 0.5)
        return (smooth - smooth.mean()) / smooth.std()

    def beyond_curve(self, tightest: float) -> np.ndarray:
        """Return the signed distance from a wide circle that crosses the patch."""
        radius, angle = log_uniform(self.rng, tightest, 80), self.rng.uniform(0, 2 * np.pi)
        away = radius + self.rng.uniform(-0.55, 0.45) * _SIDE
        x, y = (float(_SIDE / 2 + away * turn(angle)) for turn in (np.cos, np.sin))
        return np.hypot(_X - x, _Y - y) - float(radius)

    def add_ice(self) -> None:
        """Frost and ethane: smooth lumps of all sizes, alone or in clumps."""
        rng, discs = self.rng, []
        density = log_uniform(rng, 1.8, 14) * max(1, 8 / self.sigmas)  # plain among faint particles
        usual = log_uniform(rng, 0.2, 0.8)
        for _ in range(int(log_uniform(rng, 1.5, 16))):
            radius = usual * log_uniform(rng, 0.5, 2 if rng.random() < 0.93 else 6)
            count = rng.choice([1, 2, 3, 4, 7])
            xy = rng.uniform(0, _SIDE, 2) + rng.normal(
                0, radius * rng.uniform(0.2, 0.9), (count, 2)
            )
            each = density * rng.uniform(0.6, 1.3) / (2 * radius * count) ** 0.5
            discs.append(np.c_[xy, radius * rng.uniform(0.5, 1, count), np.full(count, each)])
        ice = _drawn(np.concatenate(discs))
        if rng.random() < 0.6:  # flat cakes, with uneven outlines and faces
            warp = np.array([self.field(0.3), self.field(0.3)]) * rng.uniform(0.3, 1.5)
            ice = ndimage.map_coordinates(ice, np.indices(ice.shape) + warp, order=1)
            ice = float(density) * np.tanh(ice / float(density) * rng.uniform(1.5, 6)) / 1.5
            ice *= 1 + rng.uniform(0, 0.2) * self.field(0.1)
        self.density += ice * (-1 if self.stained and rng.random() < 0.8 else 1)
        self.masks["ice"] |= ice > 0.3

    def add_crystals(self) -> None:
        """Crystalline ice: patches darkened by diffraction, their bright ghosts, and cracks."""
        rng = self.rng
        field = self.field(rng.uniform(0.3, 0.9))
        patches = np.sign(field) * np.maximum(np.abs(field) - rng.uniform(0.3, 1.8), 0)
        patches *= float(log_uniform(rng, 0.5, 4))
        self.amplitude += patches * (1 + rng.uniform(0, 0.4) * self.field(0.1))
        self.density -= rng.uniform(0, 1) * np.exp(-((6 * self.field(0.5)) ** 2))
        self.masks["ice"] |= np.abs(patches) > 0.7

    def add_beads(self) -> None:
        rng, count = self.rng, int(log_uniform(self.rng, 1, 30))
        radius = log_uniform(rng, 0.1, 0.45)
        xy, radii = rng.uniform(0, _SIDE, (count, 2)), radius * rng.uniform(0.85, 1.15, count)
        gold = _drawn(np.c_[xy, radii, np.full(count, 0.5 / radius)])
        self.amplitude += gold * float(log_uniform(rng, 2.5, 25)) * (-1 if self.stained else 1)
        self.density += gold * rng.uniform(0, 5)
        self.masks["debris"] |= gold > 0.05

    def add_foil(self) -> None:
        """Carbon or gold beyond the edge of a hole, often with a raised rim."""
        rng = self.rng
        ragged = self.field(rng.uniform(0.15, 0.8))
        beyond = self.beyond_curve(7) * (1 if rng.random() < 0.9 else -1)
        beyond = beyond + ragged * float(log_uniform(rng, 0.01, 0.2))
        inside = 0.5 + 0.5 * np.tanh(beyond / float(log_uniform(rng, 0.03, 0.25)))
        rim_width = float(log_uniform(rng, 0.1, 0.7))
        rim = np.exp(-np.minimum((beyond / rim_width) ** 2, 30)) * (1 + 0.3 * ragged)
        grain = self.field(log_uniform(rng, 0.03, 0.12)) * float(log_uniform(rng, 0.15, 1.5))
        self.density += inside * (float(log_uniform(rng, 0.5, 6)) + grain + rng.uniform(0, 4) * rim)
        self.amplitude += inside * float(log_uniform(rng, 0.05, 2))
        if rng.random() < 0.25:
            grains = 1 + 0.6 * np.tanh(2 * self.field(rng.uniform(0.2, 0.8)))
            self.lit *= 1 - inside * (1 - float(log_uniform(rng, 0.02, 0.5)) * grains)
        if rng.random() < 0.25:  # a fold of film or a lip of ice runs alongside
            lip = np.abs(beyond + rng.uniform(0.2, 0.8)) < 0.1
            self.density += rng.uniform(0.3, 2) * lip
        self.masks["foil"] |= beyond > -0.1
        self.masks["edge"] |= np.abs(beyond) < 0.3

    def add_beam_edge(self) -> None:
        """Darkness, and Fresnel fringes on the lit side."""
        rng, depth = self.rng, -self.beyond_curve(6)
        width, fading = log_uniform(rng, 0.15, 1.2), rng.uniform(0.5, 4)
        depths = np.linspace(-8, 12, 800)
        sine, cosine = fresnel(depths / width)
        lit = ndimage.gaussian_filter1d(((cosine + 0.5) ** 2 + (sine + 0.5) ** 2) / 2, 1.5)
        lit = np.where(depths > 0, 1 + (lit - 1) * np.exp(-depths.clip(0) / width / fading), lit)
        self.lit *= np.interp(depth, depths, lit)
        fringed = depths[np.abs(lit - 1) > 0.03].max()
        self.masks["beam"] |= depth < fringed
        self.masks["edge"] |= np.abs(depth) < 0.3

    def add_filaments(self) -> None:
        rng, radius = self.rng, float(log_uniform(self.rng, 0.06, 0.7))
        bore, density = rng.uniform(0, 0.8), float(log_uniform(rng, 0.6, 3))
        for _ in range(rng.integers(1, 4)):
            across = (self.beyond_curve(5) / radius) ** 2
            tube = np.sqrt(np.maximum(1 - across, 0)) - np.sqrt(np.maximum(bore**2 - across, 0))
            if rng.random() < 0.5:
                tube *= self.beyond_curve(5) < 0
            self.density += density * tube * (1 + rng.uniform(0, 0.4) * self.field(0.12))
            self.masks["debris"] |= tube > 0

    def add_vesicles(self) -> None:
        rng, wall = self.rng, self.rng.uniform(0.08, 0.25)
        for _ in range(rng.integers(1, 5)):
            xy, radius = rng.uniform(0, _SIDE, 2), log_uniform(rng, 0.95, 3)
            shell = np.array([[*xy, radius, 1], [*xy, radius - wall, -rng.uniform(0.8, 1)]])
            membrane = _drawn(shell)
            self.density += membrane / max(membrane.max(), 0.3) * rng.uniform(0.8, 2.5)
            self.masks["debris"] |= membrane > 0.01

    def add_aggregates(self) -> None:
        """Heaps of particles."""
        rng = self.rng
        for _ in range(rng.integers(1, 4)):
            count = rng.integers(7, 25)
            spread = self.size * count**0.5 * rng.uniform(0.12, 0.25)
            xy = rng.uniform(0, _SIDE, 2) + rng.normal(0, spread, (count, 2))
            heap = _drawn(placed(self.particle, random_poses(rng, count), xy, self.size))
            self.density += heap / self.unit
            self.masks["debris"] |= wide_blur(heap / self.unit, 3) > 0.7

    def add_crumbs(self) -> None:
        """Ragged clusters of small, dense grains, as of denatured protein."""
        rng, grains = self.rng, []
        radius = self.size * rng.uniform(0.08, 0.2)
        for _ in range(rng.integers(1, 9)):
            steps = rng.normal(0, 1.6 * radius, (int(log_uniform(rng, 4, 30)), 2))
            xy = rng.uniform(0, _SIDE, 2) + np.cumsum(steps, axis=0)
            grains.append(np.c_[xy, radius * rng.uniform(0.6, 1.3, len(xy)), np.ones(len(xy))])
        crumbs = _drawn(np.concatenate(grains)) / float(radius)
        self.density += np.tanh(crumbs / 2) * rng.uniform(1.5, 4) * max(1, 7 / self.sigmas)
        self.masks["debris"] |= wide_blur(crumbs, 1.5) > 0.3

    def add_particles(self) -> None:
        """Particles from sparse to touching, their fragments, and sometimes a smaller species."""
        rng = self.rng
        gap = max(self.girth, 0.65 * self.size, 0.5) * rng.uniform(0.9, 1.3)
        share = rng.uniform(0.25, 0.9) if rng.random() < 0.55 else log_uniform(rng, 0.02, 0.3)
        most = int(min(share * (_SIDE / gap) ** 2, 260)) + 1
        clumping = rng.choice([0, 0, 0.5, 0.9])
        xy = scattered(rng.random((6 * most, 3)), gap, clumping, _SIDE, most)
        sizes = self.size * rng.normal(1, 0.03, len(xy))
        if rng.random() < 0.15:
            sizes *= np.where(rng.random(len(xy)) < rng.uniform(0.2, 0.8), rng.uniform(0.3, 0.6), 1)
        column, row = (xy * NETWORK_DIAMETER_PX).astype(int).T
        junk = np.any([mask for name, mask in self.masks.items() if name != "edge"], axis=0)
        clear = wide_blur(junk.astype(np.float32), 2)[row, column] < 0.3
        discs = placed(self.particle, random_poses(rng, len(xy)), xy, sizes)
        discs[..., 3] *= rng.normal(1, rng.uniform(0.03, 0.2), (len(xy), 1)).clip(0.5, 1.5)
        self.density += _drawn(discs[clear | (rng.random() < 0.5)]) / self.unit
        self.centres = np.c_[xy, np.log(sizes)][clear & (sizes > 0.7 * self.size)]
        if rng.random() < 0.5:
            count = int(log_uniform(rng, 5, 150))
            radii = self.size * rng.uniform(0.05, 0.17, count)
            crumbs = np.c_[rng.uniform(0, _SIDE, (count, 2)), radii, np.ones(count)]
            self.density += _drawn(crumbs) / self.size * rng.uniform(0.8, 2.5)

    def transfer(self) -> np.ndarray:
        """Return a CTF with some amplitude contrast, or the halo of a pool of stain."""
        rng = self.rng
        blur = np.exp(-((_CYCLES * float(log_uniform(rng, 0.04, 0.25))) ** 2))
        if self.stained:
            pool = np.exp(-((_CYCLES * self.size / float(log_uniform(rng, 0.3, 0.9))) ** 2))
            return blur * (1 - rng.uniform(0.5, 1.6) * pool)
        if rng.random() < 0.05:  # as in a phase plate's image, or a drawing
            return blur
        per_a = _CYCLES * self.size / float(log_uniform(rng, 70, 600))
        phase = float(np.pi * rng.uniform(0.0197, 0.0251) * log_uniform(rng, 6e3, 4e4)) * per_a**2
        shift = rng.uniform(0.4, 1.5) if rng.random() < 0.07 else rng.uniform(0.05, 0.15)
        scattering = rng.uniform(0, 0.35) * np.exp(-((_CYCLES / rng.uniform(0.5, 2.5)) ** 2))
        return blur * (np.sin(phase + shift) + scattering * (rng.random() < 0.6))

    def image(self) -> np.ndarray:
        """Return the recorded patch, with particles bright, in deviations of the shot noise."""
        rng, transfer = self.rng, self.transfer()
        lone = _filtered(self.lone, transfer)
        gain = float(self.sigmas * max(self.size, 1) / np.linalg.norm(lone) * 2)
        contrast = float(np.linalg.norm(lone) / np.linalg.norm(self.lone))
        signal = gain * (_filtered(self.density, transfer) + contrast * self.amplitude)
        # Vitreous ice and a continuous film have grain of their own, and stain lies unevenly.
        grain = _filtered(rng.standard_normal(signal.shape, np.float32), transfer)
        signal += grain / grain.std() * float(log_uniform(rng, 0.1, 1.3))
        uneven = (0.05, 0.4 * gain + 0.1) if self.stained else (0.01, 0.3)
        for blur in (log_uniform(rng, 0.15, 0.7), 2):
            signal += self.field(blur) * float(log_uniform(rng, *uneven))
        if self.stained and rng.random() < 0.6:  # more stain gathers round some particles
            pools = wide_blur(self.density.clip(0, 1.5), round(rng.uniform(4, 9)))
            signal -= gain * pools * rng.uniform(0, 1.5) * (1 + np.tanh(self.field(0.8)))
        mean = float(max(log_uniform(rng, 15, 150), 4 * gain * contrast))
        through = self.lit * np.exp(-signal.clip(-mean, None) / mean)
        return mean * (1 - through) + np.sqrt(through) * rng.standard_normal(signal.shape, "f4")


def _drawn(discs: np.ndarray) -> np.ndarray:
    """Draw at twice the size, as the smallest balls are under a pixel wide."""
    shift = np.array([0.25, 0.25, 0, 0]) / NETWORK_DIAMETER_PX
    fine = thickness(discs.reshape(-1, 4) + shift, 2 * _SIDE_PX, 2.0 * NETWORK_DIAMETER_PX)
    return _halved(fine)


def _halved(maps: np.ndarray) -> np.ndarray:
    rows = maps[..., ::2, :] + maps[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _filtered(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return fft.irfft2(fft.rfft2(image) * gain.astype(np.float32), image.shape)


def _exported(image: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Add what detectors and programs do: patterns, a ramp, a low-pass, clipping, a border."""
    if rng.random() < 0.12:
        lines = rng.normal(0, log_uniform(rng, 0.05, 0.5), (2, _SIDE_PX))
        if rng.random() < 0.5:
            lines *= 3 * (np.arange(_SIDE_PX) % rng.integers(4, 60) == 0)
        image = image + lines[0] + lines[1, :, None] * rng.integers(2)
    if rng.random() < 0.35:
        corner = log_uniform(rng, 1.5, 7)
        image = _filtered(image, 1 / (1 + (_CYCLES / corner) ** rng.choice([2, 4, 8])))
    if rng.random() < 0.25:
        image = image - rng.uniform(0.5, 1) * wide_blur(image, round(rng.uniform(8, 30)))
    if rng.random() < 0.3:
        slopes = rng.normal(0, log_uniform(rng, 0.03, 0.8) * np.diff(image).std(), 2)
        image = image + slopes[0] * _X + slopes[1] * _Y
    if rng.random() < 0.35:
        image = np.clip(
            image, *np.quantile(image[::3, ::3], [tail := rng.uniform(0, 0.02), 1 - tail])
        )
    blank = np.zeros(image.shape, bool)
    if rng.random() < 0.1:
        blank[: rng.integers(_MARGIN_PX, 30)] = True
    return image.astype(np.float32), blank


_JUNK_CHANCES = {
    Scene.add_ice: 0.5,
    Scene.add_crystals: 0.07,
    Scene.add_beads: 0.1,
    Scene.add_foil: 0.22,
    Scene.add_beam_edge: 0.05,
    Scene.add_filaments: 0.16,
    Scene.add_vesicles: 0.07,
    Scene.add_aggregates: 0.14,
    Scene.add_crumbs: 0.16,
}


def random_patch(rng: Rng, particle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's input, and what it should give for each of `OUTPUTS`."""
    scene = Scene(rng, particle, stained=rng.random() < 0.14)
    for add, chance in _JUNK_CHANCES.items():
        if rng.random() < chance:
            add(scene)
    if rng.random() < 0.86:
        scene.add_particles()
    image, blank = _exported(scene.image(), rng)
    if rng.random() < 0.04:  # the wrong contrast was given, so nothing here is a particle
        image, scene.centres = -image, scene.centres[:0]
    patch = np.s_[..., _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    inputs = network_input(*flatten(image[patch], blank[patch], NETWORK_DIAMETER_PX), blank[patch])
    cells = _halved(_X[patch])[0]
    x, y, log_size = scene.centres.T.astype(np.float32)
    across, down = (
        np.exp(-np.minimum(((cells - at[:, None]) / _CENTRE_BLUR) ** 2 / 2, 30)) for at in (x, y)
    )
    centre = down.T @ across
    sizes = down.T * log_size @ across / (centre + 1e-6)
    masks = _halved(np.array(list(scene.masks.values()), np.float32)[patch])
    truth = np.concatenate([[centre.clip(0, 1), sizes], masks]) * ~blank[patch][::2, ::2]
    return inputs, truth
