"""The parts of an observation that make one action's Q-value differ from the others."""

import cv2
import numpy as np

from qcade.agent.inference.q_function import QFunction

# Gaussian sigmas, as fractions of the frame's height.
_PERTURBATION_SIGMA = 0.04
_SMOOTHING_SIGMA = 0.022


def compute_saliency(q_function: QFunction, observation: np.ndarray, action: int) -> np.ndarray:
    """A value from 0 to 1 for each pixel of a frame.

    Greydanus et al. 2018 blur one patch at a time and measure the change. This is the
    first-order estimate of that change, which takes one backward pass instead of hundreds.
    """
    gradients = q_function.compute_advantage_gradient(observation, action)
    # Static content such as walls is removed by the input mean, so the network does not use it.
    centered = (observation - q_function.input_mean).astype(np.float32)
    detail = np.stack([frame - _blur_frame(frame, _PERTURBATION_SIGMA) for frame in centered])
    effect = _blur_frame(np.abs(gradients * detail).sum(0), _SMOOTHING_SIGMA)
    return effect / max(float(effect.max()), 1e-20)


def _blur_frame(frame: np.ndarray, relative_sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(frame, (0, 0), relative_sigma * len(frame))
