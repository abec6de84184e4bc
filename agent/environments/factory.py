"""Resolving a game, Gymnasium id or function to a factory of environments."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from msgspec.structs import replace

from qcade.agent.environments.arguments import apply_atari_arguments, normalize_env_args
from qcade.agent.environments.atari import AtariEnv, get_action_names
from qcade.agent.environments.config import FULL_ACTION_NAMES, OBSERVATION_CHOICES, EnvConfig
from qcade.agent.environments.inspection import inspect_env, inspect_external_env
from qcade.agent.environments.names import AtariName, find_atari_game, list_atari_games
from qcade.agent.environments.preprocessing import wrap_preprocessing
from qcade.agent.environments.vector import (
    AleVectorEnv,
    SingleAtariEnv,
    SyncVectorEnv,
    VectorEnv,
    wrap_env_errors,
)
from qcade.agent.environments.wrapped_atari import (
    Wrapper,
    apply_wrapper,
    make_wrapped_atari,
    probe_action_names,
)
from qcade.common.errors import ConfigError, EnvError, format_suggestion
from qcade.common.quantities import require_probability
from qcade.common.user_code import (
    FunctionSource,
    describe_missing_function,
    get_function_name,
    import_user_module,
    resolve_function,
)

EnvFunction = Callable[..., gymnasium.Env]
EnvSource = str | EnvFunction

DEFAULT_STICKY = 0.25
FUNCTION_PREFIX = "factory:"
_PROTOCOL_FIELDS = ("env_class", "rom", "sticky", "frame_skip", "noop_max", "frame_cap")


@dataclass(frozen=True)
class EnvFactory:
    """A saved config, and the user's code, which a file can only name."""

    env_config: EnvConfig
    env_function: EnvFunction | None = None
    wrapper: Wrapper | None = None

    @property
    def uses_ale_vectoriser(self) -> bool:
        config = self.env_config
        is_standard = not config.wrapper and not {"mode", "difficulty"} & config.env_args.keys()
        return config.kind == "atari" and config.preprocessing == "ale" and is_standard

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env[np.ndarray, int]:
        config = self.env_config
        if config.kind == "atari" and not config.wrapper:
            return AtariEnv(config, render_mode)
        return wrap_preprocessing(self.make_user_env(render_mode), config)

    def make_user_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """The environment under the user's wrapper, before qcade's preprocessing."""
        config = self.env_config
        if config.wrapper and not self.wrapper:
            raise EnvError(describe_missing_function("wrapper", config.wrapper))
        if config.kind == "atari" and self.wrapper:
            return make_wrapped_atari(config, self.wrapper, render_mode)
        return _make_user_env(
            config.game, self.env_function, self.wrapper, config.env_args, render_mode
        )

    def with_config(self, **changes: Any) -> "EnvFactory":
        return EnvFactory(replace(self.env_config, **changes), self.env_function, self.wrapper)

    def make_episode_env(self) -> VectorEnv:
        """One environment that is reset with a seed before each episode."""
        is_plain_atari = self.env_config.kind == "atari" and not self.env_config.wrapper
        return SingleAtariEnv(self.env_config) if is_plain_atari else self.make_vector_env(1)

    def make_vector_env(self, num_envs: int, thread_count: int = 1) -> VectorEnv:
        if self.uses_ale_vectoriser:
            return AleVectorEnv(self.env_config, num_envs, thread_count)
        return SyncVectorEnv(self.env_config.game, self.make_env, num_envs)

    def with_sticky(self, sticky: float | None) -> "EnvFactory":
        config = self.env_config
        if sticky is None or require_probability(sticky, "sticky") == config.sticky:
            return self
        if config.rom:
            raise EnvError(
                f"{config.game} makes its own emulator, with sticky actions at {config.sticky:g}. "
                "Set repeat_action_probability there, in place of `sticky=`."
            )
        if config.kind != "atari":
            raise EnvError(f"Sticky actions are an Atari setting; {config.game} has none.")
        return self.with_config(sticky=float(sticky))

    def with_frames(self, size: int, stack: int) -> "EnvFactory":
        """`size` applies only to pictures, and `stack` to all but vectors."""
        config = self.env_config
        return self.with_config(
            frame_shape=(*config.frame_shape[:-2], size, size)
            if config.has_pictures
            else config.frame_shape,
            stack=config.stack if config.kind == "vector" else stack,
        )


def find_env_factory(
    game: EnvSource,
    observation: str = "auto",
    env_args: Mapping[str, Any] | None = None,
    wrapper: FunctionSource | None = None,
) -> EnvFactory:
    """The environment that a user asked for. A `module:Id` imports its module."""
    layout = str(observation).strip().lower()
    if layout not in OBSERVATION_CHOICES:
        raise ConfigError(
            f"observation must be one of {', '.join(OBSERVATION_CHOICES)}; got {observation!r}."
        )
    env_args, wrapper = normalize_env_args(env_args), resolve_function(wrapper, "wrapper")
    # A registered id such as `Tetris-v0` is the user's own, even where a ROM has that name.
    is_name = isinstance(game, str) and game not in _get_non_ale_specs()
    if is_name and (atari := find_atari_game(str(game))):
        if layout not in ("auto", "image"):
            raise ConfigError(f"observation={layout} doesn't apply to Atari, which gives images.")
        return _make_atari_factory(atari, env_args, wrapper)
    return _inspect_env(game, env_args, wrapper, partial(inspect_env, layout=layout))


def find_external_env_factory(env: EnvSource, env_args: Mapping[str, Any] | None) -> EnvFactory:
    """The environment as Gymnasium or the user's function makes it, with no preprocessing."""
    return _inspect_env(env, normalize_env_args(env_args), None, inspect_external_env)


def restore_env_factory(
    saved: EnvFactory,
    game: EnvSource | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrapper: FunctionSource | None = None,
) -> EnvFactory:
    """An agent's environment, with the user's changes. Only those may import code."""
    config = saved.env_config
    if config.kind == "atari":
        _require_valid_atari_config(config)
    if game is None and not env_args and wrapper is None:
        return saved
    wrapper = wrapper or saved.wrapper
    if config.wrapper and not wrapper:
        raise EnvError(describe_missing_function("wrapper", config.wrapper))
    if game is None and config.kind != "atari" and not saved.env_function:
        _require_registered(config.game)
    source = game or saved.env_function or config.game.rpartition(":")[2]
    merged_args = _get_saved_arguments(config) | normalize_env_args(env_args)
    supplied = _find_matching_factory(config, source, merged_args, wrapper)
    expected, actual = (
        f"{len(item.action_names)} actions and {item.kind} observations {item.observation_shape}"
        for item in (config, supplied.env_config)
    )
    if expected != actual:
        raise EnvError(f"The agent needs {expected}, but {supplied.env_config.game} has {actual}.")
    # The preprocessing is the agent's, and the protocol is that of the environment that runs.
    names = ["env_args", "wrapper", *["game"] * (game is not None)]
    names += _PROTOCOL_FIELDS if config.kind != "atari" else ()
    changes = {name: getattr(supplied.env_config, name) for name in names}
    return EnvFactory(replace(config, **changes), supplied.env_function, supplied.wrapper)


def _require_valid_atari_config(config: EnvConfig) -> None:
    if config.game not in list_atari_games():
        raise EnvError(f"The agent plays '{config.game}', which ale-py doesn't ship.")
    valid_actions = (get_action_names(config.game), FULL_ACTION_NAMES)
    if not config.wrapper and config.action_names not in valid_actions:
        raise EnvError(f"The agent's actions aren't those of {config.game}.")
    apply_atari_arguments(config, config.env_args)


def _get_saved_arguments(config: EnvConfig) -> dict[str, Any]:
    """An imported agent may have the full action set without the argument."""
    is_full = config.kind == "atari" and config.action_names == FULL_ACTION_NAMES
    is_implied = is_full and get_action_names(config.game) != FULL_ACTION_NAMES
    return config.env_args | ({"full_action_space": True} if is_implied else {})


def _find_matching_factory(
    config: EnvConfig, game: EnvSource, env_args: dict[str, Any], wrapper: FunctionSource | None
) -> EnvFactory:
    """`game`, with its observations read as in `config` where they can be."""
    try:
        supplied = find_env_factory(game, config.observation_choice, env_args, wrapper)
    except ConfigError:
        supplied = find_env_factory(game, "auto", env_args, wrapper)
    return supplied.with_frames(config.frame_shape[-1], config.stack)


def _make_atari_factory(
    atari: AtariName, env_args: dict[str, Any], wrapper: Wrapper | None
) -> EnvFactory:
    config = EnvConfig(
        game=atari.rom,
        kind="atari",
        action_names=get_action_names(atari.rom),
        frame_shape=(84, 84),
        stack=4,
        sticky=DEFAULT_STICKY if atari.sticky is None else atari.sticky,
        noop_max=30,
        wrapper=get_function_name(wrapper),
    )
    env_factory = EnvFactory(apply_atari_arguments(config, env_args), None, wrapper)
    if wrapper is None:
        return env_factory
    with closing(env_factory.make_user_env()) as env, wrap_env_errors(config.wrapper):
        return env_factory.with_config(action_names=probe_action_names(env, env_factory.env_config))


def _get_non_ale_specs() -> dict[str, EnvSpec]:
    """The registered environments that aren't ALE's."""
    specs = gymnasium.registry.items()
    return {name: spec for name, spec in specs if "AtariEnv" not in str(spec.entry_point)}


def _resolve_env_id(user_input: str) -> str:
    if user_input in gymnasium.registry:
        return user_input
    specs = _get_non_ale_specs().values()
    matches = [spec for spec in specs if user_input.lower() in (spec.id.lower(), spec.name.lower())]
    if matches:
        return max(matches, key=lambda spec: (spec.namespace is None, spec.version or 0)).id
    base_name = user_input.lower().removeprefix("ale/").split("-v")[0].removesuffix("noframeskip")
    suggestion = format_suggestion(base_name, list_atari_games()) or format_suggestion(
        user_input, (spec.id for spec in specs)
    )
    raise EnvError(
        f"There is no game '{user_input}'.{suggestion} `qcade list games` shows them all. "
        "An id that a package registers needs its module, as in `module:Id`."
    )


def _require_registered(game: str) -> None:
    # Gymnasium would import the module of a `module:Id`, and the name may come from a file.
    name = game.rpartition(":")[2]
    if game.startswith(FUNCTION_PREFIX):
        raise EnvError(
            f"This agent's environment came from the Python function {name}. Name it again: "
            f"`env={name}` in Python, or `env=module:Id`."
        )
    if name not in gymnasium.registry:
        raise EnvError(
            f"This agent plays {game}, which isn't registered, and a file may not import code. "
            f"If you trust it, pass `env={game}`."
        )


def _make_user_env(
    game: str,
    env_function: EnvFunction | None,
    wrapper: Wrapper | None,
    env_args: dict[str, Any],
    render_mode: str | None = None,
) -> gymnasium.Env:
    name = game.rpartition(":")[2]
    if env_function is None:
        _require_registered(game)
        # Not every environment takes a render_mode.
        render_args: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
        env_function = partial(gymnasium.make, name, **render_args)
    with wrap_env_errors(game):
        env = env_function(**env_args)
    if not isinstance(env, gymnasium.Env):
        raise EnvError(f"{name} returned {type(env).__name__}, not a gymnasium.Env.")
    if env.render_mode is None and render_mode in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = render_mode  # A user's function has no such parameter.
    return apply_wrapper(env, wrapper, get_function_name(wrapper)) if wrapper else env


def _inspect_env(
    source: EnvSource,
    env_args: dict[str, Any],
    wrapper: Wrapper | None,
    read_config: Callable[[gymnasium.Env, str], EnvConfig],
) -> EnvFactory:
    env_function = source if callable(source) else None
    if callable(source):
        game = FUNCTION_PREFIX + getattr(source, "__name__", type(source).__name__)
    elif isinstance(source, str):
        module, colon, name = source.strip().rpartition(":")
        if module:
            with wrap_env_errors(f"module {module}"):
                import_user_module(module)
        game = module + colon + _resolve_env_id(name)
    else:
        raise EnvError(
            "A game is a name, a Gymnasium id, or a function that returns a new environment; "
            f"got {type(source).__name__}."
        )
    with (
        closing(_make_user_env(game, env_function, wrapper, env_args)) as env,
        wrap_env_errors(game),
    ):
        config = read_config(env, game)
    config = replace(config, env_args=env_args, wrapper=get_function_name(wrapper))
    return EnvFactory(config, env_function, wrapper)
