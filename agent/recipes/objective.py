"""The return that Q-values estimate."""

from typing import Any

import msgspec
import numpy as np

from qcade.agent.recipes.recipe import Recipe
from qcade.common.constraints import Fraction


class Objective(msgspec.Struct, frozen=True):
    gamma: Fraction = 0.99
    clip_rewards: bool = True
    life_ends_return: bool = True

    @staticmethod
    def from_recipe(recipe: Recipe) -> "Objective":
        return Objective(recipe.gamma, recipe.clip_rewards, recipe.life_ends_return)

    def transform(self, rewards: Any, terminated: Any, life_lost: Any) -> tuple[Any, Any]:
        """The rewards and discounts that are learnt from. Arguments are scalars or arrays."""
        ends_return = np.logical_or(terminated, self.life_ends_return & life_lost)
        return np.clip(rewards, -1, 1) if self.clip_rewards else rewards, self.gamma * ~ends_return
