"""A user's loss function as a `Loss`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from qcade.agent.buffers.batch import Batch
from qcade.agent.learning.losses import LossOutput
from qcade.agent.networks.network import QNetwork
from qcade.common.errors import ConfigError
from qcade.common.user_code import describe_value, get_function_name


class CustomLoss:
    def __init__(self, function: Callable[[Batch, QNetwork, QNetwork], Tensor]) -> None:
        self._function = function

    def __call__(self, batch: Batch, online: QNetwork, target: QNetwork) -> LossOutput:
        # The metrics reuse the function's own forward pass.
        outputs: list[Tensor] = []

        def keep_outputs(module: nn.Module, arguments: tuple[Any, ...], output: Tensor) -> None:
            outputs.append(output.detach())

        with online.register_forward_hook(keep_outputs):
            losses = self._function(batch, online, target)
        self._require_valid_losses(losses, batch)
        with torch.no_grad():
            is_batch = bool(outputs) and len(outputs[0]) == len(losses)
            q_values = online.convert_outputs(
                outputs[0] if is_batch else online(batch.observations)
            )
        # These are exact for a squared error: the head's units, and a priority of |δ|.
        losses = online.to_head_units(online.to_head_units(losses.float()))
        return LossOutput(losses, (2 * losses.detach().abs()).sqrt(), q_values)

    def _require_valid_losses(self, losses: Any, batch: Batch) -> None:
        name, size = get_function_name(self._function), len(batch.actions)
        if not isinstance(losses, Tensor) or losses.shape != (size,):
            raise ConfigError(
                f"The loss {name} returned {describe_value(losses)}. Expected a tensor of shape "
                f"[{size}], with one loss per transition."
            )
        if not losses.requires_grad:
            raise ConfigError(
                f"The loss {name} returned {describe_value(losses)} with no gradient. It must "
                "depend on the online network, outside torch.no_grad()."
            )
