"""Finding the agent that a user names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from qcade.agent.environments.factory import EnvFactory, EnvSource, restore_env_factory
from qcade.agent.environments.names import find_atari_game
from qcade.agent.inference.agent import Agent, ExternalAgent
from qcade.agent.inference.bundled import list_bundled_models
from qcade.agent.inference.q_function import QFunction
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.agent.runs.model_file import read_model
from qcade.common.errors import ConfigError, FileError, format_suggestion
from qcade.common.files import expand_path
from qcade.common.user_code import FunctionSource, resolve_function


def load_agent(
    source: Agent | str | Path,
    env: EnvSource | None = None,
    *,
    torso: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    env_args: Mapping[str, Any] | None = None,
) -> Agent:
    """Open a bundled model by name, a run directory's latest model, or a model file.

    Nothing that the file names is imported, so `env`, `torso` and `wrapper` name your own code
    again, as a function or as `module:name`. `env_args` override the environment's arguments.
    """
    if isinstance(source, Agent) and env is None and wrapper is None and not env_args:
        return source
    if isinstance(source, ExternalAgent):
        if wrapper is not None:
            raise ConfigError("Apply `wrapper=` in the `env=` that you give to from_q_function.")
        config = source.env_config
        return Agent.from_q_function(
            source.q_function.function,
            env or source.env_factory.env_function or config.game,
            env_args=config.env_args | dict(env_args or {}),
            **asdict(source.objective),
        )
    if not isinstance(source, Agent):
        header, network = read_model(find_model(source), resolve_function(torso, "torso"))
        source = Agent(network, EnvFactory(header.environment), header.objective, header.history)
    env_factory = restore_env_factory(source.env_factory, env, env_args, wrapper)
    return Agent(source.network, env_factory, source.objective, source.history)


def load_q_function(
    source: QFunction | str | Path, env: EnvSource | None = None, **options: Any
) -> QFunction:
    """`load_agent`, which also passes through any other implementation of `QFunction`."""
    if not isinstance(source, Agent) and isinstance(source, QFunction):
        return source
    agent = load_agent(source, env, **options)
    return agent.q_function if isinstance(agent, ExternalAgent) else agent


def find_model(source: str | Path) -> Path:
    """The model file of `source`. Only a string that is not spelt as a path names a bundled one."""
    path = expand_path(source)
    if is_run(path):
        return RunDirectory(path).model
    if path.is_file():
        return path
    game = find_atari_game(source) if isinstance(source, str) else None
    if path.is_dir():
        _reject_directory(path, is_game_name=game is not None)
    bundled_models = list_bundled_models()
    names = ", ".join(bundled_models)
    if game is None:
        raise FileError(
            f"'{source}' is not a run directory, a model file or a bundled agent ({names})."
            + format_suggestion(str(source), bundled_models)
        )
    if game.rom not in bundled_models:
        raise FileError(
            f"No agent for {game.rom} is bundled. Train one with `qcade train {game.rom}`, or "
            f"choose from {names}."
        )
    return bundled_models[game.rom]


def _reject_directory(path: Path, is_game_name: bool) -> None:
    """Raise for a directory that is not a run, unless it only shares its name with a game."""
    # Two levels reach the runs in a sweep's directory for one game.
    patterns = ("*.safetensors", "*/model.safetensors", "*/*/model.safetensors")
    models = [str(model) for pattern in patterns for model in sorted(path.glob(pattern))]
    if is_game_name and not models and not RunDirectory(path).metrics.exists():
        return
    message = f"{path} is not a run directory."
    if models:
        message += f" It holds {', '.join(models[:3])}; name one of those."
    if is_game_name:
        message += f" ALE/{path} names the game's bundled agent, if there is one."
    raise FileError(message)
