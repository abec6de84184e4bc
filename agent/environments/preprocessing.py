"""Any other Gymnasium environment, wrapped to give stacked frames or a flat vector."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.external import ObservationCodec
from qcade.agent.environments.observations import Part, split_space
from qcade.agent.environments.raw_score import RawScoreWrapper

_COLOUR_CHANNELS = (1, 3, 4)


def wrap_protocol(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env:
    """Actions from 0, raw scores and a time limit. Observations are unchanged."""
    actions = env.action_space
    assert isinstance(actions, spaces.Discrete)
    if config.wrapper or config.rom:
        env = RawScoreWrapper(env)
    if actions.start:
        env = wrappers.TransformAction(env, lambda a: a + actions.start, spaces.Discrete(actions.n))
    return wrappers.TimeLimit(env, math.ceil(config.frame_cap / config.frames_per_step))


def wrap_preprocessing(env: gymnasium.Env, config: EnvConfig) -> gymnasium.Env[np.ndarray, int]:
    env = wrap_protocol(env, config)
    if config.kind == "external":
        return ObservationCodec(env.observation_space).wrap_env(env)
    parts, _ = split_space(env.observation_space)
    if config.kind == "vector":
        return _wrap_vector(env, parts, config)

    def make_space(shape: tuple[int, ...]) -> spaces.Box:
        if config.observation_dtype == np.uint8:
            return spaces.Box(0, 255, shape, np.uint8)
        return spaces.Box(-np.inf, np.inf, shape)

    env = wrappers.TransformObservation(
        env,
        lambda raw: _to_frame(np.asarray(parts[0].select_value(raw)), config),
        make_space(config.frame_shape),
    )
    env = wrappers.FrameStackObservation(env, config.stack, padding_type="zero")
    if len(config.frame_shape) == 2:
        return env
    shape = config.observation_shape
    return wrappers.TransformObservation(env, lambda stack: stack.reshape(shape), make_space(shape))


def _wrap_vector(env: gymnasium.Env, parts: Sequence[Part], config: EnvConfig) -> gymnasium.Env:
    flat_spaces: list[Any] = [spaces.flatten_space(part.space) for part in parts]
    scales = [high for _, high in config.value_ranges] or [1] * len(parts)
    divisors = np.repeat(scales, [space.shape[0] for space in flat_spaces]).astype(np.float32)

    def join_parts(values: list[Any]) -> np.ndarray:
        return np.concatenate(values, dtype=np.float32) / divisors

    with np.errstate(over="ignore"):
        low = join_parts([space.low for space in flat_spaces])
        high = join_parts([space.high for space in flat_spaces])
    return wrappers.TransformObservation(
        env,
        lambda raw: join_parts(
            [spaces.flatten(part.space, part.select_value(raw)) for part in parts]
        ),
        spaces.Box(low, high),
    )


def _to_frame(array: np.ndarray, config: EnvConfig) -> np.ndarray:
    if config.kind == "grid":
        return _split_planes(array, config).astype(config.observation_dtype)
    if config.value_ranges or array.dtype != np.uint8:
        if not np.isfinite(array).all():  # The cast to bytes would hide it.
            raise ValueError("an observation holds NaN or infinity")
        low, high = config.value_ranges[0] if config.value_ranges else (0, 255)
        levels = (array.astype(np.float32) - low) * (255 / (high - low))
        array = levels.round().clip(0, 255).astype(np.uint8)
    size = config.frame_shape[-2:]
    if config.layout == "image":
        return _to_grey_image(array, size)
    # A stack of colour pictures gives one plane for each picture.
    is_picture_stack = array.ndim == 4 and len(array) == config.frame_shape[0]
    images = array if is_picture_stack else _split_planes(array, config)
    return np.stack([_to_grey_image(image, size) for image in images])


def _split_planes(array: np.ndarray, config: EnvConfig) -> np.ndarray:
    array = np.moveaxis(array, -1, -3) if config.channels_last else array
    return array.reshape(-1, *array.shape[-2:])


def _to_grey_image(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    if image.ndim == 3:
        if image.shape[2] not in _COLOUR_CHANNELS:
            image = image.transpose(1, 2, 0)
        image = image[..., 0] if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
