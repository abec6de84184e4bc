"""Resolving a user's arguments to a run's full config."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from qcade.agent.devices.hardware import Hardware
from qcade.agent.environments.config import ATARI_FRAME_SKIP, EnvConfig
from qcade.agent.environments.factory import EnvFactory, EnvSource, find_env_factory
from qcade.agent.networks.architecture import design_network
from qcade.agent.recipes.catalogue import RecipeEntry, find_recipe
from qcade.agent.recipes.recipe import resolve_setting_name
from qcade.agent.recipes.scaling import scale_settings
from qcade.agent.runs.config import Budget, RunConfig
from qcade.agent.runs.extensions import Extensions
from qcade.common.errors import ConfigError
from qcade.common.quantities import parse_count

_DEFAULT_BUDGET = Budget(seconds=600.0)
_VECTOR_BUDGET = Budget(seconds=120.0)
# The most of a budget that a recipe's own warm-up may take.
_MAX_WARMUP_FRACTION = 0.25
_TORSOS = {"vector": ("mlp",), "grid": ("grid",)}
_PICTURE_TORSOS = ("small", "pooled", "nature", "resnet", "impala")


def plan_run(
    game: EnvSource,
    recipe_name: str = "fast",
    *,
    seed: int = 0,
    budget: Budget | None = None,
    sticky: float | None = None,
    settings: Mapping[str, object] | None = None,
    observation: str = "auto",
    env_args: Mapping[str, Any] | None = None,
    extensions: Extensions = Extensions(),  # noqa: B008
    hardware: Hardware | None = None,
) -> tuple[RunConfig, EnvFactory]:
    """Without `hardware`, the recipe keeps its sizes for a CPU with two cores."""
    entry = find_recipe(recipe_name)
    seed = parse_count(seed, "seed")
    env_factory = find_env_factory(game, observation, env_args, extensions.wrapper).with_sticky(
        sticky
    )
    kind = env_factory.env_config.kind
    if budget is None:
        budget = _DEFAULT_BUDGET if env_factory.env_config.has_pictures else _VECTOR_BUDGET
        if kind == "atari" and entry.frames:
            budget = Budget(entry.frames)

    recipe = entry.recipe.with_settings(_adapt_to_env(env_factory.env_config, entry))
    if entry.scales and kind == "atari" and hardware:
        machine = hardware.device.type, hardware.cores
        recipe = recipe.with_settings(
            scale_settings(recipe, *machine, budget.frames, budget.seconds)
        )
    if budget.frames:
        max_warmup = max(int(budget.frames * _MAX_WARMUP_FRACTION), 1)
        recipe = recipe.with_settings({"warmup_frames": min(recipe.warmup_frames, max_warmup)})
    if extensions.loss:  # Its Q-values would otherwise have a bonus subtracted that it never adds.
        recipe = recipe.with_settings({"munchausen": False})
    recipe = recipe.with_settings({} if settings is None else settings)
    if extensions.loss and recipe.memory == "rollout":
        raise ConfigError("`loss=` needs next observations, which only memory=replay samples.")
    if recipe.torso not in (torsos := _TORSOS.get(kind, _PICTURE_TORSOS)):
        raise ConfigError(
            f"torso={recipe.torso} can't take this environment's observations; use "
            f"torso={' or '.join(torsos)}, or another `observation=`."
        )
    if kind == "vector" and recipe.stack > 1:
        raise ConfigError("stack is for frames; vector observations are used one at a time.")

    env_factory = env_factory.with_frames(recipe.frame_size, recipe.stack)
    # A user's environment may be too slow to finish the warm-up within a budget in seconds.
    is_warmup_fixed = kind == "atari" or "warmup_frames" in map(
        resolve_setting_name, settings or {}
    )
    function_names = extensions.get_names()
    architecture = design_network(recipe, env_factory.env_config)
    if extensions.torso:
        architecture = replace(
            architecture, custom_torso=function_names["torso"], convolutions=(), residual_stages=()
        )
    config = RunConfig(
        recipe_name=recipe_name.strip().lower(),
        seed=seed,
        budget=budget,
        environment=env_factory.env_config,
        recipe=recipe,
        architecture=architecture,
        loss=function_names["loss"],
        exploration=function_names["exploration"],
        max_warmup_fraction=1.0 if is_warmup_fixed else _MAX_WARMUP_FRACTION,
    )
    return config, env_factory


def _adapt_to_env(env_config: EnvConfig, entry: RecipeEntry) -> dict[str, object]:
    """What changes in an Atari recipe for another kind of environment."""
    if env_config.kind == "atari":
        return {}
    recipe = entry.recipe
    changes: dict[str, Any] = {
        # Clipping would change which policy is best.
        "clip_rewards": False,
        "scale_rewards": True,
        "life_ends_return": False,
        # Unclipped returns may fall outside any fixed bins.
        "head": "quantile" if recipe.head == "categorical" else recipe.head,
        "stack": min(recipe.stack, env_config.stack),
        # These lengths are in steps until the end.
        "warmup_frames": recipe.warmup_frames // ATARI_FRAME_SKIP,
        "exploration_frames": recipe.exploration_frames // ATARI_FRAME_SKIP,
        "update_period_frames": recipe.update_period_frames / ATARI_FRAME_SKIP,
    }
    if not env_config.has_pictures:
        changes |= {
            "torso": _TORSOS[env_config.kind][0],
            "hidden": 128,
            "centre_input": False,
            "spectral_norm": False,
            "warmup_frames": min(recipe.warmup_frames, 2_000),
            "exploration_frames": min(recipe.exploration_frames, 50_000),
            **entry.vector_settings,
        }
    for name in ("warmup_frames", "exploration_frames", "update_period_frames"):
        changes[name] *= env_config.frames_per_step
    return changes
