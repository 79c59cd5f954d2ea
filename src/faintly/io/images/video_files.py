"""AVI, MP4 and MOV, through OpenCV. A playback rate is no frame interval, so it is not read."""

import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray

# FFmpeg goes by content, and would also follow a playlist that is named like a video.
_OPENINGS = (b"AVI ", b"ftyp", b"moov", b"mdat", b"wide", b"free")
_BGR_24 = int.from_bytes(b"BGR\x18", "little")
_NOTE = "A video has no calibration, and may have lost detail: prefer the microscope's own file."


@contextmanager
def open_video(path: Path, position: int) -> Iterator[Stack]:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: our errors name the cause
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    cv2 = files.import_extra("cv2", "video", path)
    with ExitStack() as held:
        with files.reading(path, "a video"), path.open("rb") as file:
            start = file.read(4096)
            if start[8 if start.startswith(b"RIFF") else 4 :][:4] not in _OPENINGS:
                raise ValueError("it begins as neither AVI nor MP4 does")
            video = cv2.VideoCapture(str(path.resolve()).encode().decode(), cv2.CAP_FFMPEG)
            held.callback(video.release)
            if not video.isOpened():
                raise ValueError("its index or its codec cannot be read")
        # OpenCV corrupts memory when it converts uncompressed colour, so that is taken as stored.
        layout = (video.get(cv2.CAP_PROP_FOURCC), video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT))
        is_bitmap = layout == (0, _BGR_24) and video.set(cv2.CAP_PROP_FORMAT, -1)
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        sizes = (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        count, height, width = (int(video.get(size)) for size in sizes)
        # Seeking in a compressed video is slow and inexact, so each frame is decoded just once.
        decoded = held.enter_context(tempfile.TemporaryFile())
        frame_bytes = height * width * 3

        def read(time: int, channel: int, z: int) -> AnyArray:
            for number in range(decoded.seek(0, os.SEEK_END) // frame_bytes, time + 1):
                _, frame = video.read()
                if is_bitmap and frame is not None:
                    with files.reading(path, "AVI"):
                        frame = _from_bitmap(frame, start, width)
                if frame is None or frame.shape != (height, width, 3):
                    raise InputError(
                        f"{path}: is cut short or damaged: it ends after {number} of the "
                        f"{count} frames that it lists."
                    )
                decoded.write(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
            decoded.seek(time * frame_bytes)
            return np.frombuffer(decoded.read(frame_bytes), np.uint8).reshape(height, width, 3)

        yield Stack(sizes_of(T=count), (height, width), read, notes=(_NOTE,))


def _from_bitmap(packet: AnyArray, header: bytes, width: int) -> AnyArray:
    """Rows are padded to four bytes, and run upwards unless the header's height is negative."""
    (height,) = struct.unpack_from("<i", header, header.index(b"strf", header.index(b"vids")) + 16)
    rows = packet.reshape(abs(height), -1)[:, : 3 * width].reshape(-1, width, 3)
    return rows[::-1] if height > 0 else rows
