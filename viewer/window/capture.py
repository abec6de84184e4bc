"""Screenshots and recordings of the window's content."""

import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pygame

from qcade.agent.environments.atari import SAMPLES_PER_FRAME
from qcade.agent.runs.directory import make_directory_name
from qcade.common.quantities import format_duration
from qcade.viewer.media.staging import find_unused_path, stage_output
from qcade.viewer.media.video import VideoWriter, open_video
from qcade.viewer.options import FRAME_RATE, round_down_to_even
from qcade.viewer.rendering.canvas import get_pixels


class ScreenCapture:
    def __init__(self, output_directory: Path, game_title: str, has_audio: bool) -> None:
        self._output_directory, self._has_audio = output_directory, has_audio
        self._file_prefix = make_directory_name(game_title)
        self._exit_stack = ExitStack()
        self._video: VideoWriter | None = None

    @property
    def is_recording(self) -> bool:
        return self._video is not None

    def format_status(self) -> str:
        return (
            f"● REC {format_duration(self._video.frame_count / FRAME_RATE)}" if self._video else ""
        )

    def save_screenshot(self, surface: pygame.Surface) -> Path:
        with stage_output(self._make_path(".png")) as path, path.open("wb") as file:
            pygame.image.save(surface, file, "png")
        return path

    def start_recording(self, surface: pygame.Surface) -> None:
        size = round_down_to_even(surface.get_size())
        video = open_video(self._make_path(".mp4"), size, self._has_audio)
        self._video = self._exit_stack.enter_context(video)
        self.add_frame(surface, np.zeros(SAMPLES_PER_FRAME, np.int16))

    def add_frame(self, surface: pygame.Surface, samples: np.ndarray) -> None:
        if self._video:
            try:
                self._video.add_frame(get_pixels(surface), samples)
            except Exception:
                self._video = None
                with self._exit_stack:  # The video's context adds the file name to the error.
                    raise

    def stop_recording(self) -> Path | None:
        """Returns the path of the recording, if one was in progress."""
        video, self._video = self._video, None
        self._exit_stack.close()
        return video.path if video else None

    def _make_path(self, suffix: str) -> Path:
        name = f"{self._file_prefix}-{time.strftime('%Y%m%d-%H%M%S')}{suffix}"
        return find_unused_path(self._output_directory / name)
