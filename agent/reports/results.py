"""Runs read from their directories, and grouped into variants whose scores may be pooled."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qcade.agent.environments.factory import FUNCTION_PREFIX, EnvSource
from qcade.agent.inference.evaluation import Evaluation, evaluate
from qcade.agent.inference.evaluation_file import load_evaluation
from qcade.agent.inference.loading import load_agent
from qcade.agent.runs.config import RunConfig
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.agent.runs.metrics import MetricsRecord
from qcade.agent.runs.model_file import read_model_header
from qcade.common.errors import ConfigError, FileError
from qcade.common.files import expand_path
from qcade.common.user_code import get_function_name, strip_module

Conditions = dict[str, object]

_MAX_SETTINGS_IN_LABEL = 3


@dataclass(frozen=True)
class RunResult:
    name: str
    config: RunConfig
    hardware: str
    metrics: list[MetricsRecord]
    evaluation: Evaluation

    @property
    def conditions(self) -> Conditions:
        budget, evaluation = self.config.budget, self.evaluation
        progress = budget.get_progress(evaluation.trained_frames, evaluation.trained_seconds)
        target = self.config.evaluation.target_score if self.config.evaluation else None
        last_score = self.metrics[-1].eval_score if self.metrics else None
        is_at_target = target is not None and last_score is not None and last_score >= target
        return self.config.get_conditions() | {
            "evaluation_sticky": evaluation.sticky,
            "evaluation_epsilon": evaluation.epsilon,
            # Only under a time budget does the hardware decide how many frames are trained.
            "hardware": self.hardware if budget.seconds else "any",
            "trained": "to the end"
            if progress >= 1 or is_at_target
            else f"{evaluation.trained_frames:,} frames",
        }


@dataclass
class Variant:
    """Runs that differ only in game and seed, with one run per game and seed."""

    label: str
    index: int
    conditions: Conditions
    runs_by_game: dict[str, list[RunResult]] = field(default_factory=dict)
    duplicates: list[tuple[RunResult, RunResult]] = field(default_factory=list)
    """Each excluded run, and the included run that has its game and seed."""


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """Each path is a run directory, or has run directories at any depth below it."""
    if not paths:
        raise ConfigError("Name at least one run directory, or a sweep's directory.")
    runs: dict[Path, Path] = {}
    for path in map(expand_path, paths):
        candidates = sorted(file.parent for file in path.rglob("config.json"))
        matches = [run for run in candidates if is_run(run) and RunDirectory(run).model.exists()]
        if not matches:
            raise FileError(f"{path} is not a run directory, and holds none.")
        runs |= {run.resolve(): run for run in matches}
    return list(runs.values())


def read_results(
    paths: Sequence[Path],
    episodes: int | None,
    env: EnvSource | None,
    on_evaluate: Callable[[Path], None],
    functions: Mapping[str, Sequence[Any]] = {},
) -> list[RunResult]:
    """Runs with no saved evaluation are evaluated now. Nothing is written to them."""
    configs = [RunDirectory(path).read_config() for path in paths]
    env_games = _match_env(env, {config.environment.game for config in configs}) if env else []
    results = []
    for path, config in zip(paths, configs, strict=True):
        run = RunDirectory(path)
        metrics, evaluation = run.read_metrics(), load_evaluation(run)
        if evaluation is None or episodes not in (None, len(evaluation.scores)):
            names = {part: strip_module(name) for part, name in config.get_function_names().items()}
            matching = {
                part: function
                for part, candidates in functions.items()
                for function in candidates
                if strip_module(get_function_name(function)) == names[part]
            }
            agent = load_agent(
                path, env if config.environment.game in env_games else None, **matching
            )
            on_evaluate(path)
            evaluation = evaluate(agent) if episodes is None else evaluate(agent, episodes)
        hardware = read_model_header(run.model).history.hardware
        results.append(RunResult(str(path), config, hardware, metrics, evaluation))
    return results


def _match_env(env: EnvSource, games: set[str]) -> list[str]:
    """The games that `env` stands for: its id, however spelt, or a Python function."""
    name = env if isinstance(env, str) else getattr(env, "__name__", "")
    if callable(env) and FUNCTION_PREFIX + name in games:
        return [FUNCTION_PREFIX + name]
    env_id = re.escape(name.strip().rpartition(":")[2])
    pattern = re.compile(rf"(.*:)?{env_id}(-v\d+)?|{FUNCTION_PREFIX}.*", re.IGNORECASE)
    matches = sorted(filter(pattern.fullmatch, games))
    if len(matches) > 1:
        raise ConfigError(
            f"`env={name}` is ambiguous: it could stand for {' or '.join(matches)}. "
            "Report on the runs of each separately."
        )
    return matches


def group_results(results: Iterable[RunResult]) -> list[Variant]:
    variants: dict[tuple[object, ...], Variant] = {}
    for result in results:
        conditions = result.conditions
        variant = variants.setdefault(
            tuple(conditions.items()), Variant("", len(variants), conditions)
        )
        runs = variant.runs_by_game.setdefault(result.config.environment.game, [])
        # A repeated seed is not an independent sample, and would narrow every interval.
        if same_seed := [run for run in runs if run.config.seed == result.config.seed]:
            variant.duplicates.append((result, same_seed[0]))
        else:
            runs.append(result)
    for variant in variants.values():
        variant.label = _make_label(variant, list(variants.values()))
    return list(variants.values())


def describe_duplicates(variants: Sequence[Variant]) -> list[str]:
    return [
        f"{excluded.name} is excluded: it has the same game, settings and seed "
        f"({excluded.config.seed}) as {included.name}, so they count as one seed."
        for variant in variants
        for excluded, included in variant.duplicates
    ]


def find_differing_conditions(variants: Sequence[Variant]) -> list[str]:
    names = dict.fromkeys(name for variant in variants for name in variant.conditions)
    return [
        name for name in names if len({variant.conditions.get(name) for variant in variants}) > 1
    ]


def format_condition(name: str, variant: Variant, variants: Sequence[Variant]) -> str:
    value = variant.conditions.get(name, "default")
    if name == "layers":
        networks = list(dict.fromkeys(other.conditions[name] for other in variants))
        return f"network {networks.index(value) + 1}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _make_label(variant: Variant, variants: Sequence[Variant]) -> str:
    """The recipe's name, and the conditions that differ among that recipe's variants."""
    recipe = variant.conditions["recipe"]
    names = find_differing_conditions(
        [other for other in variants if other.conditions["recipe"] == recipe]
    )
    # These are derived from the other conditions, where there are any.
    names = [name for name in names if name not in ("layers", "evaluation_sticky")] or names
    if "loss_function" in names:  # A custom loss switches Munchausen's bonus off.
        names = [name for name in names if name != "munchausen"]
    if len(names) > _MAX_SETTINGS_IN_LABEL:
        return f"{recipe} ({variant.index + 1})"
    assignments = (f"{name}={format_condition(name, variant, variants)}" for name in names)
    return " ".join([str(recipe), *assignments])
