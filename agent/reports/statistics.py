"""Scores across games, after Agarwal et al. 2021. They are arrays [..., seeds, games]."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

from qcade.agent.environments.reference import ATARI5_WEIGHTS
from qcade.agent.reports.results import Variant

_RESAMPLES = 20_000
# A score at or below random play has no ratio, so it counts as this fraction of human play.
MIN_NORMALISED_SCORE = 0.01


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Comparison(NamedTuple):
    ratios_by_game: dict[str, float]
    seeds: int
    geometric_mean: Estimate


class Aggregate(NamedTuple):
    games: list[str]
    seeds: int
    iqm: Estimate
    median: Estimate
    atari5: Estimate | None


def compute_iqm(scores: np.ndarray) -> np.ndarray:
    return trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1)


def compute_median(scores: np.ndarray) -> np.ndarray:
    return np.median(scores.mean(-2), axis=-1)


def compute_atari5(scores: np.ndarray) -> np.ndarray:
    """Aitchison et al. 2023's estimate of the 57-game median, from `ATARI5_WEIGHTS`' games."""
    percentages = 100 * scores.mean(-2).clip(min=0)
    return (10 ** (np.log10(1 + percentages) @ list(ATARI5_WEIGHTS.values())) - 1) / 100


def bootstrap_estimate(
    statistic: Callable[[np.ndarray], np.ndarray], scores: np.ndarray
) -> Estimate:
    """The statistic and its 95% percentile interval, by a bootstrap stratified by game."""
    indices = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, *scores.shape))
    low, high = np.percentile(statistic(np.take_along_axis(scores[None], indices, 1)), [2.5, 97.5])
    return Estimate(float(statistic(scores)), float(low), float(high))


def aggregate_scores(variant: Variant) -> Aggregate | None:
    """Human-normalised. Every game counts equally, so each gives the same number of seeds."""
    games = _list_normalised_games(variant)
    if len(games) < 2:
        return None
    seed_count = min(len(variant.runs_by_game[game]) for game in games)
    selected_runs = (
        sorted(variant.runs_by_game[game], key=lambda run: run.config.seed)[:seed_count]
        for game in games
    )
    scores = np.array([[run.evaluation.human_normalised for run in runs] for runs in selected_runs])
    return Aggregate(
        games,
        seed_count,
        bootstrap_estimate(compute_iqm, scores.T),
        bootstrap_estimate(compute_median, scores.T),
        bootstrap_estimate(compute_atari5, scores[[games.index(game) for game in ATARI5_WEIGHTS]].T)
        if ATARI5_WEIGHTS.keys() <= set(games)
        else None,
    )


def compare_variants(variant: Variant, baseline: Variant) -> Comparison | None:
    """Ratios of score above random play, on the games and seeds that both variants have."""
    games = sorted({*_list_normalised_games(variant)} & {*_list_normalised_games(baseline)})
    scores_by_seed = [
        [
            {run.config.seed: run.evaluation.human_normalised for run in side.runs_by_game[game]}
            for game in games
        ]
        for side in (variant, baseline)
    ]
    seed_sets = [set(scores) for side in scores_by_seed for scores in side]
    if not games or not (seeds := sorted(set.intersection(*seed_sets))):
        return None
    variant_scores, baseline_scores = (
        np.array([[scores[seed] for scores in side] for seed in seeds], float).clip(
            MIN_NORMALISED_SCORE
        )
        for side in scores_by_seed
    )
    log_ratios = np.log(variant_scores / baseline_scores)
    return Comparison(
        dict(zip(games, np.exp(log_ratios.mean(0)).tolist(), strict=True)),
        len(seeds),
        bootstrap_estimate(lambda values: np.exp(values.mean((-2, -1))), log_ratios),
    )


def _list_normalised_games(variant: Variant) -> list[str]:
    runs_by_game = variant.runs_by_game.items()
    return sorted(
        game for game, runs in runs_by_game if runs[0].evaluation.human_normalised is not None
    )
