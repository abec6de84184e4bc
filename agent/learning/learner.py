"""The one update that every recipe uses."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from qcade.agent.buffers.batch import Batch
from qcade.agent.devices.graphs import CudaGraphFunction, make_capturable
from qcade.agent.devices.transfer import uses_graphs
from qcade.agent.learning.losses import Loss, TDLoss
from qcade.agent.learning.metrics import LearnerMetrics
from qcade.agent.learning.reward_scale import RewardScaler
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe


class Learner:
    """An update is `prepare_update`, on the host, and then `apply_gradient_step`.

    The latter has fixed shapes and no host reads, so that it can be part of a CUDA graph.
    """

    def __init__(
        self,
        network: QNetwork,
        loss: Loss,
        optimizers: Sequence[Optimizer],
        recipe: Recipe,
        generator: np.random.Generator,
    ) -> None:
        self.network = network
        self.target = _make_target_network(network) if recipe.target_period_updates else network
        self.loss = loss
        self.optimizers = optimizers
        self.update_count = 0
        self.metrics = LearnerMetrics(network.device)
        self.is_capturable = isinstance(loss, TDLoss) and not network.has_custom_torso
        self.apply_gradient_step = CudaGraphFunction(
            self._apply_gradient_step, network.device, self.is_capturable
        )
        self._reward_scaler = (
            None if network.value_scale is None else RewardScaler([network, self.target])
        )
        self._recipe = recipe
        self._generator = generator
        self._base_learning_rates = [optimizer.defaults["lr"] for optimizer in optimizers]
        if uses_graphs(network.device):
            make_capturable(optimizers, network.device)

    def observe_rewards(self, rewards: np.ndarray) -> None:
        if self._reward_scaler:
            self._reward_scaler.add_rewards(rewards, has_learnt=self.update_count > 0)

    def prepare_update(self) -> None:
        period = self._recipe.target_period_updates
        if period and self.update_count % period == 0:
            self.target.load_state_dict(self.network.state_dict())
        self.target.sample_noise(self._generator)
        self.network.sample_noise(self._generator)
        self.update_count += 1

    def _apply_gradient_step(self, batch: Batch) -> Tensor:
        """w ← w − α · δ · ∇Q(s, a; w), in the plainest case. Returns the batch's priorities."""
        output = self.loss(batch, self.network, self.target)
        loss = (batch.weights * output.losses).mean()
        loss.backward()
        if max_norm := self._recipe.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), max_norm)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.metrics.add_update(loss.detach(), output.q_values)
        return output.priorities

    def scale_learning_rates(self, scale: float) -> None:
        for optimizer, base_rate in zip(self.optimizers, self._base_learning_rates, strict=True):
            (group,) = optimizer.param_groups
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(base_rate * scale)
            else:
                group["lr"] = base_rate * scale

    def state_dict(self) -> dict[str, Tensor]:
        state = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for name, value in self.target.state_dict().items():
            state[f"target.{name}"] = value.float()
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for index, moments in optimizer.state_dict()["state"].items():
                prefix = f"optimizer{optimizer_index}.{index}"
                state |= {f"{prefix}.{key}": value for key, value in moments.items()}
        return state | (self._reward_scaler.state_dict() if self._reward_scaler else {})

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        def select_prefix(prefix: str) -> dict[str, Tensor]:
            names = [name for name in state if name.startswith(prefix)]
            return {name.removeprefix(prefix): state[name] for name in names}

        self.network.load_state_dict(select_prefix("network."))
        self.target.load_state_dict(select_prefix("target."))
        if self._reward_scaler:
            self._reward_scaler.load_state_dict(state)
        for optimizer_index, optimizer in enumerate(self.optimizers):
            moments = {}
            for index, weight in enumerate(optimizer.param_groups[0]["params"]):
                # Fused kernels require a moment to have its weight's memory layout.
                moments[index] = {
                    key: torch.empty_like(weight).copy_(value)
                    if value.shape == weight.shape
                    else value
                    for key, value in select_prefix(f"optimizer{optimizer_index}.{index}.").items()
                }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def _make_target_network(network: QNetwork) -> QNetwork:
    target = copy.deepcopy(network).requires_grad_(False).eval()
    for layer in target.torso.modules():
        if network.bf16 and type(layer) in (nn.Conv2d, nn.Linear):
            layer.bfloat16()  # Casts once per synchronisation, instead of once per update.
    return target
