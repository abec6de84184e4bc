"""A GIF that is written one frame at a time.

FFmpeg stores only the differences between frames if all frames share one palette, which is not
known in advance. Here the changed pixels of each frame get their own palette.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from qcade.viewer.options import FRAME_RATE, Size

# Browsers slow down GIFs of 60 frames per second.
_FRAME_STRIDE = 2
_DISPOSAL_KEEP = 1
_TRAILER = b";"


class GifEncoder:
    def __init__(self, path: Path, size: Size) -> None:
        self._file = path.open("wb")
        self._previous_pixels: np.ndarray | None = None
        self._header, _ = GifImagePlugin.getheader(Image.new("P", size), info={"loop": 0})

    def convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return pixels.copy()

    def encode_frame(self, index: int, image: np.ndarray, samples: np.ndarray) -> None:
        if index % _FRAME_STRIDE:
            return
        # Delays are whole centiseconds, so each compensates for the rounding of the last.
        start, end = (round(i * 100 / FRAME_RATE) for i in (index, index + _FRAME_STRIDE))
        header = [] if index else self._header
        self._file.write(b"".join([*header, *self._encode_difference(image, 10 * (end - start))]))
        # With a trailer after every frame, the file is valid whenever the process is killed.
        self._file.write(_TRAILER)
        self._file.seek(-len(_TRAILER), 1)
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _encode_difference(self, pixels: np.ndarray, milliseconds: int) -> list[bytes]:
        packed, previous = pixels.view(np.uint32)[..., 0] & 0xFFFFFF, self._previous_pixels
        changed = np.ones(packed.shape, bool) if previous is None else packed != previous
        self._previous_pixels = packed
        changed[0, 0] |= not changed.any()  # A frame needs at least one pixel.
        left, top, width, height = cv2.boundingRect(changed.view(np.uint8))
        region = np.s_[top : top + height, left : left + width]
        changed = changed[region]
        quantized = Image.fromarray(pixels[region][changed][None, :, 2::-1]).quantize(255)
        transparent_index = int(np.asarray(quantized).max()) + 1
        indices = np.full(changed.shape, transparent_index, np.uint8)
        indices[changed] = np.asarray(quantized)[0]
        patch = Image.fromarray(indices)
        patch.putpalette([*(quantized.getpalette() or [])[: 3 * transparent_index], 0, 0, 0])
        return GifImagePlugin.getdata(
            patch,
            (left, top),
            duration=milliseconds,
            transparency=transparent_index,
            disposal=_DISPOSAL_KEEP,
            include_color_table=True,
        )
