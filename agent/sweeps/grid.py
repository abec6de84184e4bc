"""Games × recipes × settings × seeds, as jobs with a directory each."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from qcade.agent.environments.arguments import ATARI_ARGUMENTS, normalize_env_args
from qcade.agent.environments.factory import EnvSource
from qcade.agent.environments.names import normalize_name
from qcade.agent.environments.reference import ATARI5_WEIGHTS, load_reference_scores
from qcade.agent.recipes.recipe import resolve_setting_name
from qcade.agent.runs.config import RunConfig, parse_budget
from qcade.agent.runs.directory import make_directory_name
from qcade.agent.runs.extensions import Extensions
from qcade.agent.runs.planning import plan_run
from qcade.agent.sweeps.job import Job
from qcade.agent.training.callbacks import resolve_callbacks
from qcade.agent.training.evaluator import parse_evaluation_schedule
from qcade.common.assignments import parse_literal
from qcade.common.errors import ConfigError
from qcade.common.quantities import parse_count, parse_episode_count, require_positive
from qcade.common.user_code import FunctionSource, pickle_with_user_code, strip_module

_MAX_SEEDS = 1_000
GAME_SETS = {
    "atari57": tuple(load_reference_scores()),
    "atari5": tuple(ATARI5_WEIGHTS),
    # The games of Kaiser et al. 2020, whose budget is 400k frames.
    "atari100k": (
        *("alien", "amidar", "assault", "asterix", "bank_heist", "battle_zone", "boxing"),
        *("breakout", "chopper_command", "crazy_climber", "demon_attack", "freeway", "frostbite"),
        *("gopher", "hero", "jamesbond", "kangaroo", "krull", "kung_fu_master", "ms_pacman"),
        *("pong", "private_eye", "qbert", "road_runner", "seaquest", "up_n_down"),
    ),
}
_ENV_PREFIX = "env_args."


def plan_sweep(
    games: Sequence[EnvSource],
    *,
    seeds: int,
    recipes: Sequence[str] = ("fast",),
    settings: Mapping[str, object] = {},
    varied: Sequence[tuple[str, Any]] = (),
    frames: int | str | None = None,
    minutes: float | None = None,
    sticky: float | None = None,
    observation: str = "auto",
    env_args: Mapping[str, Any] | None = None,
    functions: Mapping[str, FunctionSource | None] = {},
    callbacks: object = None,
    eval_every: int | str | None = None,
    episodes: int = 30,
    checkpoint_seconds: float = 60.0,
) -> list[Job]:
    """Validate the whole grid, and return its jobs in order of seed."""
    if not games:
        raise ConfigError(f"Name at least one game, or one of the sets {', '.join(GAME_SETS)}.")
    seeds = parse_count(seeds, "seeds", minimum=1, maximum=_MAX_SEEDS)
    episodes = parse_episode_count(episodes)
    budget = parse_budget(frames, minutes)
    require_positive(checkpoint_seconds, "checkpoint_seconds")
    extensions, callbacks = Extensions.resolve(**functions), resolve_callbacks(callbacks)
    fixed: dict[str, Any] = {resolve_setting_name(key): str(settings[key]) for key in settings}
    fixed |= {_ENV_PREFIX + key: value for key, value in normalize_env_args(env_args).items()}
    fixed |= {} if sticky is None else {"sticky": sticky}
    combinations = _list_combinations(varied, fixed)
    jobs_by_name: dict[str, Job] = {}
    for game, recipe, combination in itertools.product(_expand_sets(games), recipes, combinations):
        overrides = fixed | combination
        arguments = [key for key in overrides if key.startswith(_ENV_PREFIX)]
        config, env_factory = plan_run(
            game,
            recipe,
            budget=budget,
            sticky=overrides.pop("sticky", None),
            env_args={key.removeprefix(_ENV_PREFIX): overrides.pop(key) for key in arguments},
            settings=overrides,
            observation=observation,
            extensions=extensions,
        )
        schedule = parse_evaluation_schedule(eval_every, None, None, env_factory)
        config = replace(config, evaluation=schedule)
        name = (
            f"{make_directory_name(config.environment.title)}/{_name_variant(config, combination)}"
        )
        user_code = pickle_with_user_code(
            {"game": game, "callbacks": callbacks, **extensions._asdict()},
            [game, *extensions, *map(type, callbacks)],
        )
        game_name = game if isinstance(game, str) else config.environment.game
        job = Job(
            name, game_name, overrides, config, episodes, checkpoint_seconds, observation, user_code
        )
        if (other := jobs_by_name.setdefault(name, job)).config != config:
            raise ConfigError(
                f"{other.game} and {game_name} differ, but would share the directory {name}. "
                "Give each a sweep of its own."
            )
    return [
        replace(job, name=f"{job.name}/seed-{seed}", config=replace(job.config, seed=seed))
        for seed in range(seeds)
        for job in jobs_by_name.values()
    ]


def _expand_sets(games: Sequence[EnvSource]) -> list[EnvSource]:
    return [
        game
        for name in games
        for game in (
            GAME_SETS.get(normalize_name(name), [name]) if isinstance(name, str) else [name]
        )
    ]


def _name_variant(config: RunConfig, combination: Mapping[str, Any]) -> str:
    """The user's functions are part of it, so that they can share a sweep with the default."""
    values = {key: getattr(config.recipe, key, combination[key]) for key in sorted(combination)}
    values |= {
        part: strip_module(name) for part, name in config.get_function_names().items() if name
    }
    labels = (f"{key.removeprefix(_ENV_PREFIX)}={value}".lower() for key, value in values.items())
    return re.sub(r"[^\w=,.+-]", "_", ",".join([config.recipe_name, *labels]))


def _resolve_varied_key(key: str) -> str:
    """A setting's name, `sticky`, or an environment's argument with its prefix."""
    name = key.strip().replace("-", "_")
    if match := re.fullmatch(r"env(?:_args?)?\.(\w+)", name):
        return _ENV_PREFIX + match[1]
    if name.lower() in ATARI_ARGUMENTS:
        return _ENV_PREFIX + name.lower()
    return "sticky" if name.lower() == "sticky" else resolve_setting_name(key)


def _list_combinations(
    varied: Sequence[tuple[str, Any]], fixed: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Each key's values are a list, or text with commas between them."""
    values_by_name: dict[str, list[Any]] = {}
    for key, values in varied:
        name = _resolve_varied_key(key)
        if name in fixed:
            raise ConfigError(f"{key} is both set and varied. Keep one.")
        is_setting = name != "sticky" and not name.startswith(_ENV_PREFIX)
        if isinstance(values, str):
            if re.search(r",0\d", values):
                raise ConfigError(
                    f"{key}={values} is ambiguous: commas separate the values here. Write numbers "
                    "without them, such as 100k,500k."
                )
            values = [value if is_setting else parse_literal(value) for value in values.split(",")]
        if not isinstance(values, Iterable) or not (values := list(values)):
            raise ConfigError(f"`vary=` needs a list of values for {key}; got {values!r}.")
        values_by_name.setdefault(name, []).extend(map(str, values) if is_setting else values)
    return [
        dict(zip(values_by_name, combination, strict=True))
        for combination in itertools.product(*values_by_name.values())
    ]
