"""Learning in units of the typical reward, so that the rewards' own units don't matter."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from qcade.agent.networks.network import QNetwork

# No reward exceeds this many units for long, however rare it is.
_MAX_REWARD_RATIO = 30.0
# Once learning has begun, the scale follows its estimate only when they differ by this factor.
_RESCALE_RATIO = 2.0


class RewardScaler:
    """Keeps each network's `value_scale` near the mean magnitude of the non-zero rewards.

    As in PopArt (van Hasselt et al. 2016), a new scale leaves the Q-values unchanged, because the
    head's weights are divided by the same factor. All writes are in place, for CUDA graphs.
    """

    def __init__(self, networks: Iterable[QNetwork]) -> None:
        self._networks = list(dict.fromkeys(networks))
        self._count = self._total = self._largest = self._scale = 0.0

    @torch.no_grad()
    def add_rewards(self, rewards: np.ndarray, has_learnt: bool) -> None:
        magnitudes = np.abs(rewards[rewards != 0])
        if not len(magnitudes):
            return
        self._count += len(magnitudes)
        self._total += float(magnitudes.sum())
        self._largest = max(self._largest, float(magnitudes.max()))
        scale = max(self._total / self._count, self._largest / _MAX_REWARD_RATIO)
        # Until there is a reward and an update, the head's outputs are only its initialisation.
        factor = self._scale / scale if has_learnt else 0.0
        if scale == self._scale or 1 / _RESCALE_RATIO < factor < _RESCALE_RATIO:
            return
        self._scale = scale
        for network in self._networks:
            assert network.value_scale is not None
            network.value_scale.fill_(scale)
            for parameter in network.head.parameters() if factor else ():
                parameter.mul_(factor)

    def state_dict(self) -> dict[str, Tensor]:
        statistics = [self._count, self._total, self._largest, self._scale]
        return {"reward_statistics": torch.tensor(statistics, dtype=torch.float64)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._count, self._total, self._largest, self._scale = state["reward_statistics"].tolist()
