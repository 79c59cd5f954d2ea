"""Files as other programs write them, built by hand where no library will."""

import struct
from pathlib import Path

import mrcfile
import numpy as np
import tifffile

from faintly.io.relion.star import star_text
from faintly.io.tables.writing import csv_text


def write_mrc(path, pixels, pixel_size_a=0.0, **options):
    with mrcfile.new(path, overwrite=True, **options) as file:
        file.set_data(pixels)
        file.voxel_size = pixel_size_a
    return path


def write_csv(path, columns, **options):
    Path(path).write_bytes(csv_text(columns, **options).encode(errors="surrogateescape"))


def write_star(path, blocks):
    Path(path).write_bytes(star_text(blocks).encode(errors="surrogateescape"))


def patch(path, offset, content):
    whole = bytearray(path.read_bytes())
    whole[offset : offset + len(content)] = content
    path.write_bytes(whole)
    return path


def write_dm(path, pixels, *, version, scale=0.25, unit="nm"):
    """A thumbnail and then a float32 image, as DigitalMicrograph saves them."""
    count = ">I" if version == 3 else ">Q"

    def group(entries):
        body = b""
        for name, (kind, content) in entries:
            size = struct.pack(">Q", len(content)) if version == 4 else b""
            body += struct.pack(">BH", kind, len(name)) + name.encode() + size + content
        return 20, b"\0\1" + struct.pack(count, len(entries)) + body

    def data(kind, content):
        return 21, b"%%%%" + b"".join(struct.pack(count, n) for n in (len(kind), *kind)) + content

    def image(array, data_type):
        axis = [
            ("Scale", data([6], struct.pack("<f", scale))),
            ("Units", data([20, 4, len(unit)], unit.encode("utf-16-le"))),
        ]
        sizes = [("", data([5], struct.pack("<I", n))) for n in array.shape[::-1]]
        fields = [
            ("Calibrations", group([("Dimension", group([("", group(axis))] * 2))])),
            ("Data", data([20, 6, array.size], array.astype("<f4").tobytes())),
            ("DataType", data([5], struct.pack("<I", data_type))),
            ("Dimensions", group(sizes)),
        ]
        return "", group([("ImageData", group(fields))])

    _, root = group([("ImageList", group([image(np.zeros((2, 2)), 23), image(pixels, 2)]))])
    path.write_bytes(
        struct.pack(">I", version) + struct.pack(count, len(root)) + b"\0\0\0\1" + root
    )
    return path


def write_metaseries(path, frames, times_ms, size_um=0.16):
    """MetaMorph's newer TIFF, which describes each page in XML."""
    with tifffile.TiffWriter(path) as file:
        for frame, time_ms in zip(frames, times_ms, strict=True):
            stamp = f"20240131 12:00:{time_ms / 1000:06.3f}"
            properties = [
                ("spatial-calibration-state", "bool", "on"),
                ("spatial-calibration-x", "float", size_um),
                ("spatial-calibration-y", "float", size_um),
                ("spatial-calibration-units", "string", "um"),
                ("acquisition-time-local", "time", stamp),
            ]
            plane = "".join(f'<prop id="{n}" type="{t}" value="{v}"/>' for n, t, v in properties)
            text = f"<MetaData><PlaneInfo>{plane}</PlaneInfo></MetaData>"
            file.write(frame, description=text, software="MetaSeries", metadata=None)
    return path


def write_lsm(path, frames, size_um, interval_s):
    """Zeiss's TIFF for (t, c, y, x): channels as a page's samples, and a thumbnail after each."""
    info = np.zeros(1, np.dtype(tifffile.TIFF.CZ_LSMINFO))
    info["MagicNumber"], info["StructureSize"] = 67127628, info.itemsize
    axes = ("DimensionTime", "DimensionChannels", "DimensionY", "DimensionX")
    for name, length in zip(axes, frames.shape, strict=True):
        info[name] = length
    info["DimensionZ"], info["ScanType"], info["TimeIntervall"] = 1, 3, interval_s
    info["ThumbnailX"] = info["ThumbnailY"] = 4
    info["VoxelSizeX"] = info["VoxelSizeY"] = size_um * 1e-6
    planar = {"planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        for frame in frames:
            tag = (34412, "B", info.itemsize, info.tobytes(), True)
            file.write(frame, photometric="minisblack", extratags=[tag], **planar)
            file.write(np.zeros((3, 4, 4), np.uint8), photometric="rgb", subfiletype=1, **planar)
    return path
