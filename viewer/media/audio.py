"""Conversion of ALE's audio bytes to 16-bit samples."""

import numpy as np

from qcade.agent.environments.atari import SAMPLES_PER_FRAME

_SILENCE_LEVEL = 128
_GAIN = 200
_RAMP = np.linspace(0, 1, SAMPLES_PER_FRAME, dtype=np.float32)


class DcBlocker:
    """ALE's signal only rises above silence. This removes the DC offset without clicks."""

    def __init__(self) -> None:
        self._offset = 0.0

    def filter_frame(self, audio: np.ndarray | None) -> np.ndarray:
        """One frame of 16-bit samples. None is silence."""
        signal = (
            np.zeros_like(_RAMP) if audio is None else audio.astype(np.float32) - _SILENCE_LEVEL
        )
        signal = signal.clip(min=0)  # Before a game's first sound, ALE's buffer holds zeros.
        previous, self._offset = self._offset, (self._offset + float(signal.mean())) / 2
        return ((signal - previous - (self._offset - previous) * _RAMP) * _GAIN).astype(np.int16)
