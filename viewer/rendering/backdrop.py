"""The overlay's background: the game's own colors, blurred and darkened."""

import cv2
import numpy as np

from qcade.viewer.rendering import theme

_GRID_SIZE = 24
_FRAME_WEIGHT = 0.25
_MIN_MEAN_DIFFERENCE = 24
# A change must last this many steps, so a flash does not reach the backdrop.
_MIN_CHANGED_STEPS = 12


class Backdrop:
    """It changes only with the scenery, since each change costs a video a full frame."""

    def __init__(self) -> None:
        self._thumbnail: np.ndarray | None = None
        self._changed_step_count = 0

    def update(self, frame: np.ndarray | None) -> bool:
        """Call once per step. Returns whether the backdrop has changed."""
        if frame is None:
            return False
        thumbnail = cv2.resize(frame, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_NEAREST)
        if self._thumbnail is not None:
            has_changed = cv2.absdiff(thumbnail, self._thumbnail).mean() > _MIN_MEAN_DIFFERENCE
            self._changed_step_count = (self._changed_step_count + 1) * int(has_changed)
            if self._changed_step_count < _MIN_CHANGED_STEPS:
                return False
        self._thumbnail, self._changed_step_count = thumbnail, 0
        return True

    def fill_region(self, pixels: np.ndarray) -> None:
        """`pixels` is a BGRX view."""
        if self._thumbnail is not None and pixels.size:
            blurred = cv2.GaussianBlur(self._thumbnail.astype(np.float32), (0, 0), _GRID_SIZE / 5)
            dimmed = _FRAME_WEIGHT * blurred + 0.75 * np.array(theme.BACKGROUND)
            source = cv2.cvtColor(dimmed.round().astype(np.uint8), cv2.COLOR_RGB2BGRA)
            cv2.resize(source, pixels.shape[1::-1], pixels, interpolation=cv2.INTER_LINEAR)
