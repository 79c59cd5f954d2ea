"""Turn a user's 2D references or 3D map into templates at the working diameter."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from faintly.cryo.maps.projection import Projector, even_views
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.resampling import resize_centred
from faintly.cryo.windows import radii
from faintly.errors import InputError
from faintly.model.arrays import FloatArray

_TEMPLATE_PX = 33
_LARGEST_MAP_VOXELS = 64
_VIEW_STEP_DEG = 30


@dataclass(frozen=True, eq=False)
class References:
    """(n, size, size) images of a bright particle on a zero background."""

    images: FloatArray
    pixel_size_a: float | None

    def diameter_px(self) -> float:
        """Return the diameter that holds nearly all of the particle's density."""
        smooth = ndimage.gaussian_filter(self.images, self.images.shape[-1] / 40, axes=(1, 2))
        dense = smooth > 0.2 * smooth.max(axis=(1, 2), keepdims=True)
        reach_px = np.broadcast_to(radii(smooth.shape[-1]), smooth.shape)[dense]
        return 2.2 * max(float(np.quantile(reach_px, 0.97)), 1)

    def templates(self, diameter_px: float) -> FloatArray:
        """Return the images rescaled so that `diameter_px` of theirs span the working diameter."""
        step_px = diameter_px / WORKING_DIAMETER_PX
        smooth = ndimage.gaussian_filter(self.images, 0.4 * step_px, axes=(1, 2))
        corner = self.images.shape[-1] // 2 - step_px * (_TEMPLATE_PX // 2)
        shape = (_TEMPLATE_PX,) * 2
        return np.array([ndimage.affine_transform(i, [step_px] * 2, corner, shape) for i in smooth])


def from_images(images: FloatArray, pixel_size_a: float | None) -> References:
    """Take class averages of either contrast, leaving out the empty ones."""
    size = images.shape[-1]
    if images.shape[-2] != size or not np.isfinite(images).all():
        raise InputError("References must be square images with no NaN.")
    images = images[np.ptp(images, axis=(1, 2)) > 0].astype(np.float32)
    if not len(images):
        raise InputError("Every reference is blank.")
    images -= np.median(images[:, radii(size) > 0.45 * size], axis=1)[:, None, None]
    smooth = ndimage.gaussian_filter(images, size / 40, axes=(1, 2))
    return References(images if (smooth**3).sum() >= 0 else -images, pixel_size_a)


def from_map(volume: FloatArray, voxel_size_a: float | None) -> References:
    """Project a cubic map in evenly spread directions."""
    small = resize_centred(volume, min(len(volume), _LARGEST_MAP_VOXELS))
    projections = Projector(small).project(even_views(_VIEW_STEP_DEG))
    return from_images(projections, voxel_size_a and voxel_size_a * len(volume) / len(small))
