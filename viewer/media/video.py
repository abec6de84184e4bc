"""MP4, WebM or GIF files, encoded and streamed to disk by a separate thread."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from qcade.common.errors import FileError
from qcade.viewer.media.gif import GifEncoder
from qcade.viewer.media.staging import stage_output
from qcade.viewer.options import Size

VIDEO_SUFFIXES = (".mp4", ".webm", ".gif")
_MAX_QUEUED_FRAMES = 8


class Encoder(Protocol):
    def convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """A new array in the encoder's pixel format, from a BGRX view."""

    def encode_frame(self, index: int, image: np.ndarray, samples: np.ndarray) -> None:
        """`image` is from `convert_pixels`, and `samples` is 1/60 s of 16-bit audio."""

    def close(self) -> None: ...


class VideoWriter:
    """Drawing continues while the last few frames are encoded."""

    def __init__(self, encoder: Encoder, path: Path, size: Size) -> None:
        self.path = path
        self.size = size
        self.frame_count = 0
        self._encoder = encoder
        self._executor = ThreadPoolExecutor(1, "encoder")
        self._queue: deque[Future[None]] = deque()

    def add_frame(self, pixels: np.ndarray, samples: np.ndarray) -> None:
        image = self._encoder.convert_pixels(self._fit_to_size(pixels))
        if len(self._queue) >= _MAX_QUEUED_FRAMES:
            self._queue.popleft().result()
        encode = self._encoder.encode_frame
        self._queue.append(self._executor.submit(encode, self.frame_count, image, samples))
        self.frame_count += 1

    def close(self) -> None:
        with closing(self._encoder):
            self._executor.shutdown()
            for future in self._queue:
                future.result()

    def _fit_to_size(self, pixels: np.ndarray) -> np.ndarray:
        """A window may be resized while it is recorded."""
        (width, height), (row_count, column_count) = self.size, pixels.shape[:2]
        if 0 <= row_count - height <= 1 and 0 <= column_count - width <= 1:
            return pixels[:height, :width]
        scale = min(width / column_count, height / row_count)
        offset = ((width - column_count * scale) / 2, (height - row_count * scale) / 2)
        return cv2.warpAffine(pixels, np.c_[np.eye(2) * scale, offset], self.size)


@contextmanager
def open_video(path: Path, size: Size, has_audio: bool) -> Iterator[VideoWriter]:
    with (
        stage_output(path) as staging_path,
        _open_encoder(staging_path, size, has_audio) as encoder,
        closing(VideoWriter(encoder, staging_path, size)) as video,
    ):
        yield video


@contextmanager
def _open_encoder(path: Path, size: Size, has_audio: bool) -> Iterator[Encoder]:
    if path.suffix.lower() == ".gif":
        yield GifEncoder(path, size)
        return
    # Imported only here: on macOS, PyAV and OpenCV each load their own copy of libavdevice.
    from av import FFmpegError

    from qcade.viewer.media.av_encoder import AvEncoder

    try:
        yield AvEncoder(path, size, has_audio)
    except FFmpegError as error:
        raise FileError(f"Can't encode {path}: {error.strerror}.") from error
