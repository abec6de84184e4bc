"""MP4 and WebM encoding with PyAV."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from qcade.agent.environments.atari import SAMPLE_RATE
from qcade.viewer.options import FRAME_RATE, Size

# Neither AAC nor Opus supports the console's sample rate.
_TRACK_SAMPLE_RATE = 48_000
_BT601, _BT709, _SRGB, _LIMITED_RANGE = 6, 1, 13, 1


class _Format(NamedTuple):
    container_options: dict[str, str]
    video_codec: str
    video_options: dict[str, str]
    audio_codec: str


# The container options write each second to disk, so a killed recording is playable.
_FORMATS = {
    "mp4": _Format(
        {"movflags": "hybrid_fragmented+frag_keyframe", "frag_duration": "1000000"},
        "libx264",
        {"preset": "ultrafast", "tune": "zerolatency", "crf": "24", "g": "120"},
        "aac",
    ),
    "webm": _Format(
        {"cluster_time_limit": "1000"},
        "libvpx-vp9",
        {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "24", "g": "120"},
        "libopus",
    ),
}


class AvEncoder:
    def __init__(self, path: Path, size: Size, has_audio: bool) -> None:
        name = path.suffix[1:].lower()
        container_options, video_codec, video_options, audio_codec = _FORMATS[name]
        # Without "file:", FFmpeg would parse whatever precedes a colon as a protocol.
        self._container = av.open(
            f"file:{path}", "w", name, container_options | {"flush_packets": "1"}
        )
        self._video: Any = self._container.add_stream(video_codec, FRAME_RATE, video_options)
        codec: Any = self._video.codec_context
        codec.width, codec.height = size
        codec.pix_fmt, codec.bit_rate, codec.thread_count = "yuv420p", 0, 1
        # OpenCV converts by BT.601. Without a tag, players assume BT.709 and shift the colors.
        codec.colorspace, codec.color_range = _BT601, _LIMITED_RANGE
        codec.color_primaries, codec.color_trc = _BT709, _SRGB
        self._audio: Any = None
        if has_audio:
            self._audio = self._container.add_stream(audio_codec, _TRACK_SAMPLE_RATE, layout="mono")
            self._audio.codec_context.bit_rate = 96_000

    def convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(pixels, cv2.COLOR_BGRA2YUV_I420)

    def encode_frame(self, index: int, image: np.ndarray, samples: np.ndarray) -> None:
        video_frame = av.VideoFrame.from_numpy_buffer(image, "yuv420p")
        video_frame.pts = index
        self._container.mux(self._video.encode(video_frame))
        if self._audio:
            audio_frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            audio_frame.sample_rate, audio_frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
            audio_frame.pts = index * len(samples)
            self._container.mux(self._audio.encode(audio_frame))

    def close(self) -> None:
        with self._container:
            for stream in self._container.streams:
                self._container.mux(stream.encode(None))  # type: ignore[attr-defined]
