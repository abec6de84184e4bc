"""What evaluation and the viewer require of an agent."""

from typing import Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import ArrayLike

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.recipes.objective import Objective
from qcade.agent.runs.model_file import History


@runtime_checkable
class QFunction(Protocol):
    """Q-values for the observations of one environment."""

    env_factory: EnvFactory
    objective: Objective
    history: History

    @property
    def env_config(self) -> EnvConfig: ...

    @property
    def distributional(self) -> bool:
        """Whether `returns` has more than one atom per action."""

    @property
    def input_mean(self) -> np.ndarray:
        """The constant that is subtracted from every observation."""

    def q_values(self, observation: ArrayLike) -> np.ndarray:
        """[actions] for one observation, or [B, actions] for a batch."""

    def returns(self, observation: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return atoms and their probabilities, both [actions, atoms]."""

    def compute_advantage_gradient(self, observation: np.ndarray, action: int) -> np.ndarray:
        """The gradient of Q(s, action) − mean Q(s, ·) with respect to the observation."""

    def copy_to(self, device: torch.device) -> "QFunction":
        """An independent copy that computes on `device`."""
