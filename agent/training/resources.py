"""Fitting the replay buffer to the available memory and disk space, before training starts."""

import shutil
from pathlib import Path
from typing import NamedTuple

import torch
from msgspec.structs import replace

from qcade.agent.buffers.storage import compute_transition_bytes
from qcade.agent.devices.hardware import Hardware, get_free_memory_bytes
from qcade.agent.networks.architecture import design_network
from qcade.agent.networks.network import QNetwork
from qcade.agent.runs.config import RunConfig
from qcade.agent.training.checkpoint import DISK_BYTES_PER_BUFFER_BYTE
from qcade.common.errors import ResourceError
from qcade.common.quantities import format_bytes

_USABLE_FRACTION = 0.85
_WORKING_BYTES = 300e6
_PROCESS_BYTES = 500e6
_EMULATOR_BYTES = 2e6
_WORKER_BYTES = 80e6
# Weights, target, gradients, two moments, and the copies made while saving.
_WEIGHT_COPIES_IN_MEMORY = 12
# The snapshots, the latest and best models, and the state, old and new.
_WEIGHT_COPIES_ON_DISK = 24
# Activations and their gradients, per byte of a batch's frames.
_ACTIVATION_BYTES = {
    "grid": 80,
    "small": 20,
    "pooled": 30,
    "nature": 20,
    "resnet": 60,
    "impala": 250,
    "mlp": 20,
}


class Fit(NamedTuple):
    config: RunConfig
    buffer_device: torch.device
    notice: str | None


class _Requirements(NamedTuple):
    weight_bytes: int
    learner_bytes: float
    transition_count: int
    transition_bytes: int


def _estimate_requirements(config: RunConfig) -> _Requirements:
    recipe, env_config = config.recipe, config.environment
    with torch.device("meta"):
        # A custom torso is taken to be as large as the recipe's.
        is_custom = config.architecture.custom_torso
        architecture = design_network(recipe, env_config) if is_custom else config.architecture
        network = QNetwork(architecture, env_config)
    weight_bytes = 4 * sum(weight.numel() for weight in network.parameters())
    transition_bytes = compute_transition_bytes(env_config)
    batch_bytes = recipe.batch_size * env_config.stack * transition_bytes
    learner_bytes = _WEIGHT_COPIES_IN_MEMORY * weight_bytes + _WORKING_BYTES
    learner_bytes += batch_bytes * _ACTIVATION_BYTES[recipe.torso] * recipe.width
    count = recipe.replay_size if recipe.memory == "replay" else recipe.envs * recipe.rollout_steps
    return _Requirements(weight_bytes, learner_bytes, count, transition_bytes)


def count_runs_that_fit(config: RunConfig) -> int:
    """How many such runs fit in this machine's RAM at once, each in its own process."""
    _, learner_bytes, transition_count, transition_bytes = _estimate_requirements(config)
    run_bytes = _PROCESS_BYTES + learner_bytes + transition_count * transition_bytes
    return int(_USABLE_FRACTION * get_free_memory_bytes() // run_bytes)


def fit_to_machine(
    config: RunConfig, hardware: Hardware, directory: Path, may_shrink: bool, resuming: bool = False
) -> Fit:
    recipe = config.recipe
    weight_bytes, learner_bytes, transition_count, transition_bytes = _estimate_requirements(config)
    required_bytes = transition_count * transition_bytes
    buffer_device, resource = torch.device("cpu"), "RAM"
    available_bytes = _USABLE_FRACTION * get_free_memory_bytes() - learner_bytes
    available_bytes -= recipe.envs * _EMULATOR_BYTES + _WORKER_BYTES * (hardware.cores - 1)
    if hardware.device.type == "cuda":
        free_gpu_bytes = _USABLE_FRACTION * torch.cuda.mem_get_info(hardware.device)[0]
        if learner_bytes > free_gpu_bytes:
            raise ResourceError(
                f"The network and its batches require about {format_bytes(learner_bytes)}, more "
                "than the GPU has free. Lower batch_size or width, or pass `device=cpu`."
            )
        if required_bytes <= free_gpu_bytes - learner_bytes:
            buffer_device, resource = hardware.device, "GPU memory"
            available_bytes = free_gpu_bytes - learner_bytes

    absolute = directory.absolute()
    existing = next(path for path in (absolute, *absolute.parents) if path.exists())
    free_disk_bytes = shutil.disk_usage(existing).free - _WEIGHT_COPIES_ON_DISK * weight_bytes
    if not resuming and free_disk_bytes / DISK_BYTES_PER_BUFFER_BYTE < available_bytes:
        available_bytes, resource = free_disk_bytes / DISK_BYTES_PER_BUFFER_BYTE, "disk space"

    if required_bytes <= available_bytes:
        return Fit(config, buffer_device, None)
    max_size = int(available_bytes // transition_bytes) // 1000 * 1000
    subject = f"replay_size={transition_count}" if recipe.memory == "replay" else "The rollout"
    problem = (
        f"{subject} requires {format_bytes(required_bytes)} of {resource}, but "
        f"{format_bytes(max(available_bytes, 0))} is available."
    )
    if resuming:
        raise ResourceError(f"{problem} Free some, or resume on a larger machine.")
    if recipe.memory != "replay" or max_size < recipe.min_replay_size:
        raise ResourceError(f"{problem} Free some, or lower envs, batch_size, width or hidden.")
    if not may_shrink:
        raise ResourceError(f"{problem} Set replay_size to {max_size} or less.")
    reduced = replace(config, recipe=recipe.with_settings({"replay_size": max_size}))
    return Fit(reduced, buffer_device, f"{problem} Using replay_size={max_size}.")
