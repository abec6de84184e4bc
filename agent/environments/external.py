"""The environment of a Q-function from another library, whose observations must stay exact."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.vector.utils import concatenate, create_empty_array

from qcade.common.errors import EnvError

_MAX_COLOUR_CHANNELS = 4
_MIN_PLANE_SIDE = 3


class ObservationCodec:
    """Converts losslessly to the layouts that the pool and the viewer take, and back.

    Those are [planes, height, width] and [length].
    """

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self._is_array = space.shape is not None and space.dtype is not None
        if not self._is_array and not space.is_np_flattenable:
            raise EnvError(f"The observation space {space} has no fixed size.")
        shape = tuple(space.shape or ())
        self._channels_last = len(shape) > 2 and shape[-1] <= max(shape[-3], _MAX_COLOUR_CHANNELS)
        self._channels_last &= len(shape) < 3 or shape[-1] < shape[-2] or shape[-1] < shape[-3]
        # The shape with channels first, before the leading axes are merged.
        self._moved_shape = (
            (*shape[:-3], shape[-1], *shape[-3:-1]) if self._channels_last else shape
        )
        sides = self._moved_shape[-2:]
        self.shape: tuple[int, ...] = (math.prod(shape),)
        if not self._is_array:
            self.shape = (spaces.flatdim(space),)
        elif len(sides) == 2 and min(sides) >= _MIN_PLANE_SIDE:
            self.shape = (math.prod(shape) // math.prod(sides), *sides)
        self.dtype = np.dtype(space.dtype if self._is_array else np.float64)

    def encode_observation(self, observation: Any) -> np.ndarray:
        if not self._is_array:
            return np.asarray(spaces.flatten(self.space, observation), self.dtype)
        return self.reshape_array(np.asarray(observation, self.dtype))

    def reshape_array(self, array: np.ndarray) -> np.ndarray:
        return (np.moveaxis(array, -1, -3) if self._channels_last else array).reshape(self.shape)

    def decode_batch(self, batch: np.ndarray) -> Any:
        if not self._is_array:
            return self.stack_observations([spaces.unflatten(self.space, row) for row in batch])
        array = batch.reshape(len(batch), *self._moved_shape)
        return np.array(np.moveaxis(array, -3, -1) if self._channels_last else array, order="C")

    def stack_observations(self, observations: list[Any]) -> Any:
        """A batch as Gymnasium's vector environments make it."""
        batch: Any = create_empty_array(self.space, len(observations))
        return concatenate(self.space, observations, batch)

    def wrap_env(self, env: gymnasium.Env) -> gymnasium.Env:
        # Only the space's shape and dtype are used.
        space = spaces.Box(0, 1, self.shape, self.dtype.type)
        return wrappers.TransformObservation(env, self.encode_observation, space)
