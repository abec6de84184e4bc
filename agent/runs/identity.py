"""Whether a resume continues the run that was saved."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.factory import FUNCTION_PREFIX
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.config import RunConfig
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.extensions import Extensions
from qcade.agent.runs.model_file import ModelHeader, read_model_header
from qcade.common.errors import ConfigError, FileError
from qcade.common.shell import format_command
from qcade.common.user_code import describe_missing_function, strip_module

# Nothing that a checkpoint holds depends on these, so they take effect at the next step.
EDITABLE_SETTINGS = (
    *("epsilon_start", "epsilon_final", "exploration_frames", "longest_hold", "env_groups"),
    *("importance_start", "importance_final", "batch_size", "update_after", "n_step"),
    *("trace_lambda", "target_period_updates", "double", "sarsa", "huber", "learning_rate"),
    *("muon_rate", "muon_decay", "optimizer_epsilon", "decay_share", "max_gradient_norm"),
    "recency_exponent",
)


def require_same_game(saved: EnvConfig, supplied: EnvConfig) -> None:
    """A function may be renamed, or stand in for an id, if it makes the same class and ROM."""
    has_function = any(config.game.startswith(FUNCTION_PREFIX) for config in (saved, supplied))
    pairs = [(saved.env_class, supplied.env_class), (saved.rom_name, supplied.rom_name)]
    if not has_function:
        pairs.append((saved.title, supplied.title))
    # Version 1 saved neither the class nor a wrapped ROM.
    if any(expected and expected != actual for expected, actual in pairs):
        raise ConfigError(
            f"This run trains on {_describe_game(saved)}, but `env=` names "
            f"{_describe_game(supplied)}. For another game, train a new run with `init_from=`."
        )


def list_code_arguments(config: RunConfig, parts: Iterable[str]) -> list[str]:
    """The options that name the run's own environment, and its functions among `parts`."""
    game, names = config.environment.game, config.get_function_names()
    arguments = ["--env", game] if ":" in game else []
    return arguments + [
        word for part in parts if names[part] for word in (f"--{part}", names[part])
    ]


def format_resume_command(path: Path, config: RunConfig) -> str:
    arguments = list_code_arguments(config, Extensions._fields)
    if any(argument.startswith((FUNCTION_PREFIX, "__main__:")) for argument in arguments):
        keywords = "".join(f", {flag.lstrip('-')}=..." for flag in arguments[::2])
        return f"qcade.resume({str(path)!r}{keywords})"
    return format_command(["qcade", "resume", path, *arguments])


def require_same_functions(config: RunConfig, extensions: Extensions) -> None:
    supplied_names = extensions.get_names()
    for part, saved_name in config.get_function_names().items():
        supplied_name = supplied_names[part]
        if saved_name and not supplied_name:
            raise ConfigError(
                f"Can't resume this run. {describe_missing_function(part, saved_name)}"
            )
        if strip_module(saved_name) != strip_module(supplied_name):
            raise ConfigError(
                f"This run's {part} is {saved_name or 'the built-in one'}, not {supplied_name}. To "
                "change it, train a new run with `init_from=`."
            )


def _describe_game(config: EnvConfig) -> str:
    detail = config.rom or config.env_class
    return f"{config.title} ({detail})" if detail else config.title


def require_valid_edits(directory: RunDirectory, config: RunConfig) -> None:
    """Refuse, by key, the edits to config.json that the checkpoint can't follow."""
    header = _read_any_model_header(directory)
    if header is None:
        return
    recipe = msgspec.convert(header.history.settings, Recipe)
    trained = RunConfig(
        recipe_name=header.history.recipe_name,
        seed=header.history.seed or 0,
        budget=config.budget,
        environment=header.environment,
        recipe=recipe,
        architecture=header.architecture,
    )
    editable = {f"recipe.{name}" for name in EDITABLE_SETTINGS}
    # A model doesn't record these.
    editable |= {
        "version",
        "max_warmup_fraction",
        "evaluation",
        "initialization",
        "loss",
        "exploration",
    }
    if bool(recipe.target_period_updates) != bool(config.recipe.target_period_updates):
        editable.remove("recipe.target_period_updates")  # It would add or remove a network.
    expected, actual = _flatten_config(trained), _flatten_config(config)
    edits = [
        f"{key} ({expected[key]} to {actual[key]})"
        for key in expected
        if key not in editable and expected[key] != actual[key]
    ]
    if edits:
        raise ConfigError(
            f"{directory.config} changes {', '.join(edits)}, which a resume can't apply. Undo "
            "that, or train a new run. These may be edited: "
            f"budget, {', '.join(EDITABLE_SETTINGS)}."
        )


def _read_any_model_header(directory: RunDirectory) -> ModelHeader | None:
    """Every model of a run records the config that it was trained with."""
    for path in (directory.model, directory.best, *reversed(directory.list_snapshots())):
        with suppress(FileError):
            header = read_model_header(path)
            if header.history.settings:
                return header
    return None


def _flatten_config(config: RunConfig) -> dict[str, Any]:
    values = msgspec.structs.asdict(config)
    for section in ("environment", "recipe", "architecture"):
        fields = msgspec.structs.asdict(values.pop(section))
        values |= {f"{section}.{name}": value for name, value in fields.items()}
    return values
