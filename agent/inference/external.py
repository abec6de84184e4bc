"""A Q-function from any library, adapted for evaluation and the viewer."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.external import ObservationCodec
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.recipes.objective import Objective
from qcade.agent.runs.model_file import History
from qcade.common.errors import ConfigError
from qcade.common.user_code import describe_value, get_function_name

# Without gradients, saliency blurs one of this many patches a side at a time.
_PATCHES_PER_SIDE = 7
_BLUR_SIGMA_FRACTION = 0.04


class ExternalQFunction:
    """A `QFunction` on encoded observations. The user's function gets them decoded."""

    distributional = False

    def __init__(
        self, function: Callable[[Any], Any], env_factory: EnvFactory, objective: Objective
    ) -> None:
        self.function = function
        self.env_factory = env_factory
        self.objective = objective
        self.history = History()
        with closing(env_factory.make_user_env()) as env:
            self.codec = ObservationCodec(env.observation_space)

    @property
    def env_config(self) -> EnvConfig:
        return self.env_factory.env_config

    @property
    def input_mean(self) -> np.ndarray:
        return np.zeros(self.codec.shape, np.float32)

    def q_values(self, observation: ArrayLike) -> np.ndarray:
        array = np.asarray(observation)
        batch = array.reshape(-1, *self.codec.shape)
        values = self.call_function(self.codec.decode_batch(batch), len(batch))
        return values[0] if array.shape == self.codec.shape else values

    def returns(self, observation: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        values = self.q_values(observation)[..., None]
        return values, np.ones_like(values)

    def copy_to(self, device: torch.device) -> "ExternalQFunction":
        """The function stays on the device where the user put it."""
        return self

    def call_function(self, batch: Any, batch_size: int) -> np.ndarray:
        """Q-values [B, A] for a batch of the environment's own observations."""
        name = get_function_name(self.function)
        try:
            with torch.no_grad():
                result = self._call_module_or_function(batch)
        except Exception as error:
            raise ConfigError(
                f"The Q-function {name} raised {type(error).__name__} when given "
                f"{describe_value(batch)}: {error}"
            ) from error
        values = np.asarray(result.detach().float().cpu() if isinstance(result, Tensor) else result)
        shape = (batch_size, len(self.env_config.action_names))
        if values.shape != shape or values.dtype.kind not in "fiu":
            raise ConfigError(
                f"The Q-function {name} returned {describe_value(result)}. Expected numbers of "
                f"shape {list(shape)}, with a row per observation and a column per action."
            )
        return values.astype(np.result_type(values, np.float32))

    def compute_advantage_gradient(self, observation: np.ndarray, action: int) -> np.ndarray:
        if isinstance(self.function, nn.Module) and self.codec.space.shape:
            inputs = torch.from_numpy(self.codec.decode_batch(observation[None])).float()
            try:
                with torch.enable_grad():
                    values = self._call_module_or_function(inputs.requires_grad_())[0]
                    (gradient,) = torch.autograd.grad(values[action] - values.mean(), inputs)
                return self.codec.reshape_array(gradient[0].numpy())
            except (RuntimeError, TypeError):
                pass  # The module requires integers, or isn't differentiable.
        return self._estimate_gradient(observation, action)

    def _estimate_gradient(self, observation: np.ndarray, action: int) -> np.ndarray:
        """Each patch's effect on the advantage when blurred, per unit of change in its pixels."""
        planes = observation.astype(np.float32)
        sigma = _BLUR_SIGMA_FRACTION * planes.shape[1]
        blurred = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])
        rows, columns = (
            [
                slice(*pair)
                for pair in itertools.pairwise(
                    np.linspace(0, side, _PATCHES_PER_SIDE + 1, dtype=int)
                )
            ]
            for side in planes.shape[1:]
        )
        patches = [(slice(None), row, column) for row in rows for column in columns]
        batch = np.repeat(observation[None], len(patches) + 1, 0)
        for perturbed, patch in zip(batch[1:], patches, strict=True):
            perturbed[patch] = blurred[patch]
        values = self.q_values(batch)
        advantages = values[:, action] - values.mean(1)
        gradient = np.zeros_like(planes)
        for advantage, patch in zip(advantages[1:], patches, strict=True):
            change = np.abs(planes[patch] - blurred[patch]).sum()
            gradient[patch] = (advantages[0] - advantage) / max(change, 1e-6)
        return gradient

    def _call_module_or_function(self, batch: Any) -> Any:
        if not isinstance(self.function, nn.Module):
            return self.function(batch)
        weight = next(self.function.parameters(), torch.zeros(()))

        def convert_array(array: np.ndarray | Tensor) -> Tensor:
            tensor = torch.as_tensor(array, device=weight.device)
            return tensor.to(weight.dtype) if tensor.is_floating_point() else tensor

        with _evaluation_mode(self.function):
            return self.function(tree_map_only((np.ndarray, Tensor), convert_array, batch))


@contextmanager
def _evaluation_mode(module: nn.Module) -> Iterator[None]:
    """The user may go on training the module, so each layer's mode is restored."""
    training_layers = [layer for layer in module.modules() if layer.training]
    module.eval()
    try:
        yield
    finally:
        for layer in training_layers:
            layer.training = True
