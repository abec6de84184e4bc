"""Playback of audio through the sound card."""

from collections import deque

import numpy as np
import pygame

from qcade.agent.environments.atari import SAMPLE_RATE, SAMPLES_PER_FRAME
from qcade.viewer.environ import suppress_native_stderr

_BATCH_FRAMES = 3
_MAX_LATENCY_FRAMES = 10


class AudioOutput:
    """It is silent if there is no sound card."""

    def __init__(self, enabled: bool) -> None:
        self._pending: deque[np.ndarray] = deque(maxlen=_MAX_LATENCY_FRAMES)
        self._channel: pygame.mixer.Channel | None = None
        if not enabled:
            return
        try:
            pygame.mixer.quit()  # Another environment may have opened it at a different rate.
            with suppress_native_stderr():
                pygame.mixer.init(SAMPLE_RATE, -16, 1, SAMPLES_PER_FRAME, allowedchanges=0)
        except (pygame.error, NotImplementedError):
            return
        self._channel = pygame.mixer.Channel(0)

    def queue_samples(self, samples: np.ndarray) -> None:
        if self._channel is None:
            return
        self._pending.append(samples)
        # A channel queues only one sound, so frames are batched to survive a late frame.
        if len(self._pending) >= _BATCH_FRAMES and self._channel.get_queue() is None:
            self._channel.queue(pygame.mixer.Sound(buffer=np.concatenate(self._pending).tobytes()))
            self._pending.clear()

    def close(self) -> None:
        if self._channel is not None:
            pygame.mixer.quit()
