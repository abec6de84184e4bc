"""Starting a run from a trained agent's network."""

from collections.abc import Mapping
from pathlib import Path

import torch
from msgspec.structs import asdict, replace

from qcade.agent.environments.factory import EnvFactory
from qcade.agent.inference.agent import Agent, ExternalAgent
from qcade.agent.inference.loading import load_agent
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import resolve_setting_name
from qcade.agent.runs.config import Initialization, RunConfig
from qcade.agent.runs.extensions import Extensions
from qcade.common.errors import ConfigError
from qcade.common.user_code import describe_missing_function

_ARCHITECTURE_SETTINGS = ("he_init", "layer_norm", "spectral_norm", "dueling", "noisy", "head")
# These only name the layers, which the architecture lists.
_RECORDED_SETTINGS = ("torso", "width", "hidden", "centre_input")
_OBSERVATION_FIELDS = ("preprocessing", "channels_last", "byte_valued", "value_ranges")


def load_source_agent(source: Agent | str | Path, extensions: Extensions) -> Agent:
    agent = load_agent(source, torso=extensions.torso)
    if isinstance(agent, ExternalAgent):
        raise ConfigError(
            "`init_from=` takes a qcade or imported agent, not one of from_q_function."
        )
    name = agent.network.architecture.custom_torso
    if name and not extensions.torso:
        raise ConfigError(
            f"Can't start from that agent. {describe_missing_function('torso', name)}"
        )
    if extensions.torso and not name:
        raise ConfigError("The agent of `init_from=` has a built-in torso, so it can't take yours.")
    return agent


def adapt_to_source(
    config: RunConfig, env_factory: EnvFactory, source: Agent, settings: Mapping[str, object]
) -> tuple[RunConfig, EnvFactory]:
    """The run takes the source's network and preprocessing. `settings` are the user's own."""
    source_config = source.env_config
    env_factory = env_factory.with_frames(source_config.frame_shape[-1], source_config.stack)
    expected, actual = (
        f"{'pixels' if item.has_pictures else item.kind} {item.observation_shape}"
        for item in (source_config, env_factory.env_config)
    )
    if expected != actual:
        raise ConfigError(
            f"The agent of `init_from=` observes {expected}, but {config.environment.title} gives "
            f"{actual}."
        )
    is_same_game = (source_config.title, source_config.rom_name) == (
        config.environment.title,
        config.environment.rom_name,
    )
    if is_same_game and source_config.kind == config.environment.kind:
        fields = {name: getattr(source_config, name) for name in _OBSERVATION_FIELDS}
        env_factory = env_factory.with_config(**fields)

    given = set(map(resolve_setting_name, settings))
    required = _read_network_settings(source)
    for name in given & required.keys():
        if getattr(config.recipe, name) != required[name]:
            raise ConfigError(
                f"`init_from=` fixes the network, whose {name} is {required[name]}. "
                f"Leave out {name}."
            )
    defaults: dict[str, object] = {}
    if is_same_game:
        defaults = asdict(source.objective) | {"epsilon_start": config.recipe.epsilon_final}
        if "epsilon_start" in given or "epsilon_final" in given:
            del defaults["epsilon_start"]
    if required["munchausen"]:
        defaults |= {"double": False, "sarsa": False}
    defaults = {name: value for name, value in defaults.items() if name not in given}
    initialization = Initialization(source_config.game, source.history.frames, is_same_game)
    config = replace(
        config,
        environment=env_factory.env_config,
        recipe=config.recipe.with_settings(defaults | required),
        architecture=source.network.architecture,
        initialization=initialization,
    )
    return config, env_factory


def _read_network_settings(source: Agent) -> dict[str, object]:
    architecture, config = source.network.architecture, source.env_config
    settings: dict[str, object] = {
        "torso": "mlp" if config.kind == "vector" else "nature",  # As an imported agent has.
        "centre_input": False,
        "stack": config.stack,
        "munchausen": architecture.bonus is not None,
        "scale_rewards": architecture.scales_values,
    }
    recorded = source.history.settings
    settings |= {name: recorded[name] for name in _RECORDED_SETTINGS if name in recorded}
    settings |= {name: getattr(architecture, name) for name in _ARCHITECTURE_SETTINGS}
    if config.has_pictures:
        settings["frame_size"] = config.frame_shape[-1]
    if architecture.head != "scalar":
        names = ("atoms", "value_min", "value_max")
        settings |= {name: getattr(architecture, name) for name in names}
    if bonus := architecture.bonus:
        settings |= {"munchausen_scale": bonus.scale, "munchausen_temperature": bonus.temperature}
    return settings


@torch.no_grad()
def copy_source_weights(source: Agent, network: QNetwork, action_names: tuple[str, ...]) -> None:
    """Actions are matched by name, and those that the source lacks get its mean action."""
    weights, names = dict(source.network.state_dict()), source.action_names
    for key in [key for key in weights if key.startswith("head.actions.")]:
        rows = weights[key].unflatten(0, (len(names), -1))
        matched = [
            rows[names.index(name)] if name in names else rows.mean(0) for name in action_names
        ]
        weights[key] = torch.cat(matched)
    network.load_state_dict(weights)
