"""A trained agent."""

import copy
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import ArrayLike

from qcade.agent.devices.transfer import to_channels_last
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.factory import EnvFactory, EnvSource, find_external_env_factory
from qcade.agent.environments.preprocessing import wrap_protocol
from qcade.agent.inference.external import ExternalQFunction
from qcade.agent.networks.network import QNetwork
from qcade.agent.runs.model_file import History, ModelHeader, Objective, write_model
from qcade.agent.runs.planning import plan_run
from qcade.common.errors import ConfigError
from qcade.common.files import expand_path
from qcade.common.quantities import require_probability, require_type

_FOREIGN_SUFFIXES = (".onnx", ".pt", ".pth", ".zip")


class ObservationError(ConfigError, ValueError):
    """An observation's shape or dtype differs from that of the agent's environment."""


class Agent:
    """A Q-network and its environment. Methods take one observation or a batch."""

    def __init__(
        self, network: QNetwork, env_factory: EnvFactory, objective: Objective, history: History
    ) -> None:
        self.network = network.eval().requires_grad_(False)
        self.env_factory = env_factory
        self.objective = objective
        self.history = history

    @staticmethod
    def untrained(
        game: EnvSource, recipe: str = "fast", seed: int = 0, **settings: object
    ) -> "Agent":
        """An agent with the weights that training would start from."""
        config, env_factory = plan_run(game, recipe, seed=seed, settings=settings)
        network = QNetwork(config.architecture, config.environment, config.seed)
        history = History(recipe_name=config.recipe_name, seed=config.seed)
        return Agent(network, env_factory, Objective.from_recipe(config.recipe), history)

    @staticmethod
    def from_q_function(
        function: Callable[[Any], Any],
        env: EnvSource,
        gamma: float = 0.99,
        *,
        clip_rewards: bool = False,
        life_ends_return: bool = False,
        env_args: Mapping[str, Any] | None = None,
    ) -> "Agent":
        """An agent for an `nn.Module`, or a callable from a NumPy batch to Q-values [B, actions].

        `env` is a Gymnasium id or a function that returns an environment, whose observations
        reach `function` unchanged. `gamma`, `clip_rewards` and `life_ends_return` say what the
        Q-values predict, which the viewer compares them with.
        """
        require_type(function, Callable, "function", "an nn.Module or a function")
        objective = Objective(require_probability(gamma, "gamma"), clip_rewards, life_ends_return)
        env_factory = find_external_env_factory(env, env_args)
        agent = ExternalAgent(ExternalQFunction(function, env_factory, objective))
        with closing(agent.make_env()) as probe_env:  # Report a wrong function now.
            agent.q_values(probe_env.reset(seed=0)[0])
        return agent

    @property
    def env_config(self) -> EnvConfig:
        return self.env_factory.env_config

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.env_config.action_names

    @property
    def distributional(self) -> bool:
        return self.network.architecture.atoms > 1

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[np.ndarray, int]:
        """The environment with the preprocessing of training, raw rewards and full episodes."""
        return self.env_factory.make_env(render_mode)

    def q_values(self, observation: ArrayLike) -> np.ndarray:
        """Each action's expected discounted reward, clipped if the agent trained that way."""
        batch, is_single = self._to_batch(observation)
        with torch.inference_mode():
            values = self.network.q_values(batch).cpu().numpy()
        return values[0] if is_single else values

    def returns(self, observation: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Each action's possible returns and their probabilities, both [actions, atoms]."""
        batch, is_single = self._to_batch(observation)
        with torch.inference_mode():
            returns = self.network.returns(batch)
        values, probabilities = (part.cpu().numpy().copy() for part in returns)
        return (values[0], probabilities[0]) if is_single else (values, probabilities)

    @property
    def input_mean(self) -> np.ndarray:
        return self.network.input_mean[0].cpu().numpy()

    def compute_advantage_gradient(self, observation: np.ndarray, action: int) -> np.ndarray:
        inputs = torch.from_numpy(observation.astype(np.float32))[None].requires_grad_()
        with torch.enable_grad():
            q_values = self.network.q_values(inputs.to(self.network.input_mean.device))[0]
            (gradients,) = torch.autograd.grad(q_values[action] - q_values.mean(), inputs)
        return gradients[0].numpy()

    def copy_to(self, device: torch.device) -> "Agent":
        network = copy.deepcopy(self.network).to(device)
        return Agent(network, self.env_factory, self.objective, self.history)

    def act(self, observation: ArrayLike) -> Any:
        """The best action as an int, or an array of them for a batch."""
        actions = self.q_values(observation).argmax(-1)
        return actions if actions.ndim else int(actions)

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """`act` in the form that Stable-Baselines3 expects. It is always greedy."""
        # One action is a NumPy scalar: a 0-d array is unhashable, and tabular environments hash it.
        return self.q_values(observation).argmax(-1), state

    def save(self, path: str | Path) -> None:
        """Write a model file, which `qcade.load` opens."""
        path = expand_path(path)
        if path.suffix.lower() in _FOREIGN_SUFFIXES:
            raise ConfigError(
                f"{path} names another format than a model file's. End it in .safetensors; "
                "`qcade export` writes ONNX."
            )
        header = ModelHeader(
            self.env_config, self.network.architecture, self.objective, self.history
        )
        write_model(path, header, self.network)

    def __repr__(self) -> str:
        return (
            f"<qcade.Agent for {self.env_config.title}, trained on {self.history.frames:,} frames>"
        )

    def _to_batch(self, observation: ArrayLike) -> tuple[torch.Tensor, bool]:
        shape, dtype = self.env_config.observation_shape, self.env_config.observation_dtype
        try:
            array = np.asarray(observation)
        except ValueError:  # A ragged value, such as the pair that `reset` returns.
            array = np.array(None)
        # Frames scaled to 0..1 would be read as nearly black, so frames must be uint8.
        has_valid_dtype = array.dtype == dtype or (dtype != np.uint8 and array.dtype.kind in "fiu")
        if not has_valid_dtype or shape not in (array.shape, array.shape[1:]):
            actual = f"{array.dtype} {array.shape}" if array.ndim else type(observation).__name__
            raise ObservationError(
                f"Expected a {dtype} observation of shape {shape}, or a batch of them, as "
                f"agent.make_env() gives; got {actual}."
            )
        batch = torch.from_numpy(np.array(array, dtype, order="C")).view(-1, *shape)
        return to_channels_last(batch.to(self.network.device)), array.shape == shape


class ExternalAgent(Agent):
    """The result of `from_q_function`. Its methods take the environment's own observations."""

    def __init__(self, q_function: ExternalQFunction) -> None:
        self.q_function = q_function
        self.env_factory = q_function.env_factory
        self.objective = q_function.objective
        self.history = q_function.history

    @property
    def distributional(self) -> bool:
        return False

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[np.ndarray, int]:
        return wrap_protocol(self.env_factory.make_user_env(render_mode), self.env_config)

    def q_values(self, observation: Any) -> np.ndarray:
        codec = self.q_function.codec
        shape = codec.space.shape
        # A Dict or Tuple has no shape, and a batch of them is a list.
        if (
            np.shape(observation) == shape
            if shape is not None
            else not isinstance(observation, list)
        ):
            return self.q_values([observation])[0]
        if shape is not None and np.shape(observation)[1:] != shape:
            raise ObservationError(
                f"Expected an observation of shape {shape}, or a batch of them; got "
                f"{np.shape(observation)}."
            )
        batch = codec.stack_observations(list(observation))
        return self.q_function.call_function(batch, len(observation))

    def returns(self, observation: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        values = self.q_values(observation)[..., None]
        return values, np.ones_like(values)

    def save(self, path: str | Path) -> None:
        raise ConfigError(
            "A model file holds only qcade's own networks. Save this one with its own library, "
            "and pass it to from_q_function again."
        )

    def __repr__(self) -> str:
        return f"<qcade.Agent for {self.env_config.title}, from a Q-function>"
