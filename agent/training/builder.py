"""Constructing a trainer's parts from a run's config and the hardware."""

import numpy as np
import torch

from qcade.agent.acting.actor import Actor
from qcade.agent.acting.exploration import (
    CustomExploration,
    EpsilonZGreedy,
    ExplorationContext,
    ExplorationPolicy,
)
from qcade.agent.buffers.batch import Batch
from qcade.agent.buffers.protocol import Buffer
from qcade.agent.buffers.replay import PrioritizedReplayBuffer, ReplayBuffer
from qcade.agent.buffers.rollout import RolloutBuffer
from qcade.agent.devices.hardware import Hardware
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.pool import EnvPool, split_evenly
from qcade.agent.learning.custom_loss import CustomLoss
from qcade.agent.learning.learner import Learner
from qcade.agent.learning.losses import Loss, TDLoss
from qcade.agent.learning.optimizers import build_optimizers
from qcade.agent.networks.network import QNetwork
from qcade.agent.networks.torso import TorsoFactory
from qcade.agent.runs.config import RunConfig
from qcade.agent.runs.extensions import Extensions
from qcade.agent.training.schedules import Schedules
from qcade.agent.training.state import Generators
from qcade.agent.training.trainer import Trainer

# With one worker per core, the one that shares the learner's core would finish long after the rest.
_MIN_PYTHON_WORKERS = 4


def build_trainer(
    config: RunConfig,
    hardware: Hardware,
    buffer_device: torch.device | None = None,
    *,
    torso_factory: TorsoFactory | None = None,
    loss: Loss | None = None,
    exploration: ExplorationPolicy | None = None,
) -> Trainer:
    """Any part that isn't given is the recipe's own."""
    recipe, env_config = config.recipe, config.environment
    generators = Generators.spawn(config.seed)
    network = QNetwork(config.architecture, env_config, config.seed, torso_factory)
    network.to(hardware.device)
    # Other observations would lose digits in bf16, and their small torsos gain nothing from it.
    network.bf16 = hardware.bf16 and env_config.has_pictures
    exploration = exploration or EpsilonZGreedy(recipe.envs, recipe.longest_hold)
    groups = split_evenly(recipe.envs, recipe.env_groups)
    actor = Actor(network, exploration, env_config, groups, generators.actor)
    optimizers = build_optimizers(network, recipe)
    learner = Learner(network, loss or TDLoss(recipe), optimizers, recipe, generators.learner)
    buffer: Buffer = _select_buffer_class(config)(
        env_config, recipe, buffer_device or hardware.device, generators.buffer
    )
    schedules = Schedules(recipe, config.budget, config.max_warmup_fraction, config.initialization)
    return Trainer(config, actor, learner, buffer, schedules, generators)


def build_extended_trainer(
    config: RunConfig, hardware: Hardware, buffer_device: torch.device, extensions: Extensions
) -> Trainer:
    return build_trainer(
        config,
        hardware,
        buffer_device,
        torso_factory=extensions.torso,
        loss=CustomLoss(extensions.loss) if extensions.loss else None,
        exploration=CustomExploration(extensions.exploration) if extensions.exploration else None,
    )


def check_extensions(config: RunConfig, extensions: Extensions) -> None:
    """Call the user's loss and exploration once, so that a wrong result is reported at once."""
    env_config, size = config.environment, config.recipe.batch_size
    if extensions.exploration:
        q_values = np.zeros((config.recipe.envs, len(env_config.action_names)), np.float32)
        context = ExplorationContext(1.0, 0.0, slice(None), np.ones(len(q_values), bool))
        policy = CustomExploration(extensions.exploration)
        policy.select_actions(q_values, context, np.random.default_rng(0))
    if extensions.loss:
        network = QNetwork(config.architecture, env_config, config.seed, extensions.torso)
        shape, dtype = (size, *env_config.observation_shape), env_config.observation_dtype
        observations = torch.from_numpy(np.zeros(shape, dtype))
        actions, ones = torch.zeros(size, dtype=torch.int64), torch.ones(size)
        batch = Batch(observations, actions, ones, ones, observations, actions, ones, actions)
        with torch.random.fork_rng(devices=[]):
            CustomLoss(extensions.loss)(batch, network, network)


def build_env_pool(config: RunConfig, env_factory: EnvFactory, hardware: Hardware) -> EnvPool:
    """Its observations are single frames, which the actor stacks."""
    recipe = config.recipe
    frame_factory = env_factory.with_frames(config.environment.frame_shape[-1], stack=1)
    return EnvPool(frame_factory, recipe.envs, recipe.env_groups, split_cores(config, hardware)[1])


def split_cores(config: RunConfig, hardware: Hardware) -> tuple[int, int]:
    """The numbers of PyTorch threads and of environment workers.

    PyTorch's threads spin while they wait for each other, so several get cores of their own,
    unless the network is so large that the environments are nearly idle. A single thread shares.
    """
    cores = hardware.cores
    is_small_torso = config.recipe.torso in ("small", "pooled")
    is_light = (
        hardware.device.type != "cpu" or is_small_torso or not config.environment.has_pictures
    )
    if config.environment.kind != "atari" and is_light and 1 < cores < _MIN_PYTHON_WORKERS:
        return 1, _MIN_PYTHON_WORKERS
    if hardware.device.type != "cpu" or config.environment.kind == "vector":
        return 1, max(cores - 1, min(cores, 2))
    env_cores = cores // (2 if is_small_torso else 4)
    return cores - env_cores, env_cores if env_cores > 1 else cores


def _select_buffer_class(config: RunConfig) -> type[ReplayBuffer | RolloutBuffer]:
    if config.recipe.memory == "rollout":
        return RolloutBuffer
    return PrioritizedReplayBuffer if config.recipe.priority_exponent else ReplayBuffer
