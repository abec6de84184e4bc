"""Converting a version-1 checkpoint's state to the current format."""

from typing import Any

from torch import Tensor

from qcade.agent.learning.learner import Learner
from qcade.agent.learning.optimizers import Muon, list_layer_weights
from qcade.agent.training.state import Generators


def migrate_v1_generator(state: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Version 1 has one generator, whose state seeds the child generators."""
    return Generators.spawn(int(state["state"]["state"], 16)).state_dict()


def migrate_v1_optimizers(tensors: dict[str, Tensor], learner: Learner) -> dict[str, Tensor]:
    """Version 1 leaves the first layer and residual blocks to Adam. They move to Muon."""
    if not isinstance(learner.optimizers[-1], Muon):
        return tensors
    muon_weights = dict.fromkeys(list_layer_weights(learner.network.torso.children())[1:])
    adam_weights = [weight for weight in learner.network.parameters() if weight not in muon_weights]
    prefixes = {}
    old_partition: list[list[Any]] = [adam_weights, list(muon_weights)]
    for position, old_weights in enumerate(old_partition):
        weights = learner.optimizers[position].param_groups[0]["params"]
        indices = {weight: index for index, weight in enumerate(weights)}
        for old_index, weight in enumerate(old_weights):
            if weight in indices:
                prefixes[f"optimizer{position}.{old_index}"] = (
                    f"optimizer{position}.{indices[weight]}"
                )
    migrated = {name: value for name, value in tensors.items() if not name.startswith("optimizer")}
    for name, value in tensors.items():
        prefix, _, key = name.rpartition(".")
        if prefix in prefixes:
            migrated[f"{prefixes[prefix]}.{key}"] = value
    return migrated
