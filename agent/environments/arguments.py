"""An environment's keyword arguments, which files store as JSON."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from qcade.agent.environments.atari import get_action_names, load_emulator
from qcade.agent.environments.config import FULL_ACTION_NAMES, EnvConfig
from qcade.common.errors import ConfigError, format_suggestion
from qcade.common.quantities import require_type

ATARI_ARGUMENTS = ("mode", "difficulty", "full_action_space")


def normalize_env_args(env_args: Mapping[str, Any] | None) -> dict[str, Any]:
    """The values as a file will return them, so that a run and its resume get the same ones."""
    require_type(env_args, Mapping | None, "env_args", "a dict")
    try:
        encoded = msgspec.json.encode(dict(env_args or {}), enc_hook=lambda value: value.tolist())
    except (AttributeError, TypeError):
        raise ConfigError(
            "env_args may hold only numbers, text, booleans, lists and dicts, as files store them. "
            "For anything else, give a function that returns the environment."
        ) from None
    return dict(sorted(msgspec.json.decode(encoded).items()))


def apply_atari_arguments(config: EnvConfig, env_args: dict[str, Any]) -> EnvConfig:
    """Arguments that have their default value are dropped, so that such runs compare equal."""
    if not env_args:
        return config
    emulator = load_emulator(config.game)
    choices: dict[str, list[Any]] = {
        "mode": emulator.getAvailableModes(),
        "difficulty": emulator.getAvailableDifficulties(),
        "full_action_space": [False, True],
        "continuous": [False],
    }
    for key, value in env_args.items():
        if key == "repeat_action_probability":
            raise ConfigError(f"On Atari, {key} is set with `sticky=`.")
        if key not in choices:
            raise ConfigError(
                f"Atari has no argument '{key}'.{format_suggestion(key, choices)} "
                f"`env_args=` takes {', '.join(ATARI_ARGUMENTS)}."
            )
        if not isinstance(value, int) or value not in choices[key]:
            allowed = ", ".join(map(str, choices[key]))
            raise ConfigError(f"{config.title}'s {key} must be one of {allowed}; got {value!r}.")
    changed = {key: value for key, value in env_args.items() if value != choices[key][0]}
    config = replace(config, env_args=changed)
    return replace(config, action_names=get_emulator_actions(config))


def get_emulator_actions(config: EnvConfig) -> tuple[str, ...]:
    """An Atari game's actions, beneath any wrapper."""
    is_full = config.env_args.get("full_action_space")
    return FULL_ACTION_NAMES if is_full else get_action_names(config.game)
