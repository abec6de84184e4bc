"""A report as HTML, PNG or CSV."""

import base64
import csv
import io
import statistics
from collections.abc import Callable, Sequence

import jinja2

from qcade.agent.inference.evaluation import compute_mean_interval
from qcade.agent.reports import plots
from qcade.agent.reports.results import (
    Variant,
    describe_duplicates,
    find_differing_conditions,
    format_condition,
)
from qcade.agent.reports.statistics import aggregate_scores, compare_variants
from qcade.common.quantities import format_count, format_duration, format_score
from qcade.common.spreadsheet import escape_formula

_EVALUATION_COLUMNS = (
    *("mean", "human_normalised", "sticky", "epsilon", "truncated", "forced_serves"),
    *("noop_max", "frame_cap", "trained_frames", "trained_seconds"),
)


def render_html(variants: Sequence[Variant]) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": format_count,
        "duration": format_duration,
        "score": format_score,
        "percent": "{:,.0%}".format,
        "mean": statistics.fmean,
        "interval": lambda values: compute_mean_interval(list(values)),
    }
    titles = _get_game_titles(variants)
    aggregates = [
        (variant, summary) for variant in variants if (summary := aggregate_scores(variant))
    ]
    text = templates.get_template("page.html").render(
        variants=variants,
        titles=titles,
        duplicates=describe_duplicates(variants),
        colours=plots.COLOURS,
        aggregates=aggregates,
        comparisons=[
            (variant, comparison)
            for variant in variants[1:]
            if (comparison := compare_variants(variant, variants[0]))
        ],
        has_atari5=any(summary.atari5 for _, summary in aggregates),
        images={
            game: base64.b64encode(plots.render_game_curves(game, variants)).decode()
            for game in titles
        },
        differences={
            name: [format_condition(name, variant, variants) for variant in variants]
            for name in find_differing_conditions(variants)
        },
    )
    return text.encode(errors="replace")


def render_png(variants: Sequence[Variant]) -> bytes:
    return plots.render_score_curves(_get_game_titles(variants), variants)


def render_csv(variants: Sequence[Variant]) -> bytes:
    """A row for each run, with a column for each setting that differs."""
    text = io.StringIO()
    writer = csv.writer(text)
    columns = ("run", "game", "variant", "seed", "hardware", "episodes", "ci95_low", "ci95_high")
    fixed_columns = [*columns, *_EVALUATION_COLUMNS, "variant_atari5"]
    setting_names = [
        name for name in find_differing_conditions(variants) if name not in fixed_columns
    ]
    writer.writerow(fixed_columns + setting_names)
    for variant in variants:
        summary = aggregate_scores(variant)
        atari5 = summary.atari5.value if summary and summary.atari5 else None
        setting_cells = [
            value
            if isinstance(value := variant.conditions.get(name), int | float)
            else format_condition(name, variant, variants)
            for name in setting_names
        ]
        for game, runs in variant.runs_by_game.items():
            for run in runs:
                result = run.evaluation
                cells = [run.name, game, variant.label, run.config.seed, run.hardware]
                cells += [len(result.scores), *result.ci95]
                cells += [getattr(result, column) for column in _EVALUATION_COLUMNS]
                cells += [atari5, *setting_cells]
                writer.writerow(
                    escape_formula(cell) if isinstance(cell, str) else cell for cell in cells
                )
    return text.getvalue().encode(errors="replace")


def _get_game_titles(variants: Sequence[Variant]) -> dict[str, str]:
    games = {game: runs for variant in variants for game, runs in variant.runs_by_game.items()}
    return {game: games[game][0].config.environment.title for game in sorted(games)}


RENDERERS_BY_SUFFIX: dict[str, Callable[[Sequence[Variant]], bytes]]
RENDERERS_BY_SUFFIX = {".html": render_html, ".png": render_png, ".csv": render_csv}
