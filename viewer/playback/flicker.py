"""Merges frames so that sprites drawn on alternate frames are all visible in one image."""

from collections.abc import Sequence

import cv2
import numpy as np

from qcade.agent.environments.config import EnvConfig

# These draw one of their four ghosts per frame. Other games alternate over two frames at most.
_FOUR_FRAME_GAMES = ("pacman", "ms_pacman")
_CHANNEL_MEAN = np.ones((1, 3), np.float32) / 3


def get_flicker_period(config: EnvConfig) -> int:
    if not config.rom_name:
        return 1
    return 4 if config.rom_name in _FOUR_FRAME_GAMES else 2


def merge_frames(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Takes each pixel from the frame in which it differs most from the background.

    A maximum would lose dark sprites on a light background, and a mean would dim all sprites.
    """
    *earlier_frames, merged = frames
    if not earlier_frames:
        return merged
    background = np.array((*np.median(merged[::8, ::8].reshape(-1, 3), axis=0), 0.0))

    def compute_contrast(frame: np.ndarray) -> np.ndarray:
        return cv2.transform(cv2.absdiff(frame, background), _CHANNEL_MEAN)

    for frame in earlier_frames:
        mask = (compute_contrast(frame) > compute_contrast(merged)).view(np.uint8)
        merged = cv2.copyTo(frame, mask, merged.copy())
    return merged
