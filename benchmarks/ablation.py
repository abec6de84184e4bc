"""Ablation of `fast`: its scores with each component disabled in turn, as a Markdown table.

python benchmarks/ablation.py GAME... --out runs/ablation [--frames 1M] [--seeds 1]
    [--components muon --components recency] [--device cuda] [--threads 1]

Runs have the sizes of a two-core CPU on any device. They share the cores, and a rerun skips those
that are finished.
"""

import statistics
from itertools import chain
from pathlib import Path

import cyclopts
from msgspec.structs import replace

from qcade.agent.recipes.scaling import SCALED_SETTINGS
from qcade.agent.reports.results import Variant, group_results, read_results
from qcade.agent.reports.statistics import compare_variants
from qcade.agent.sweeps.api import run_jobs
from qcade.agent.sweeps.grid import plan_sweep
from qcade.common.quantities import format_score

ABLATIONS: dict[str, dict[str, str]] = {
    "centred-input": {"centre_input": "false"},
    "n-step": {"n_step": "1"},
    "longer-returns": {"n_step": "3"},
    "muon": {"optimizer": "adam"},
    "munchausen": {"munchausen": "false"},
    "recency": {"recency_exponent": "1"},
    "frequent-target-copies": {"target_period_updates": "50"},
    "repeated-actions": {"longest_hold": "1"},
    "learning-rate-decay": {"decay_share": "0"},
    "small-frames-and-torso": {"frame_size": "84", "torso": "nature", "hidden": "512"},
}


def main(
    *games: str,
    out: Path,
    frames: str = "1M",
    seeds: int = 1,
    components: tuple[str, ...] = tuple(ABLATIONS),
    device: str = "cpu",
    threads: int | None = None,
) -> None:
    changes_by_component = {name: ABLATIONS[name] for name in components}
    recipe = plan_sweep(games, seeds=1, frames=frames)[0].config.recipe
    sizes = {name: getattr(recipe, name) for name in SCALED_SETTINGS}
    jobs_by_component = {
        component: [
            replace(job, name=f"without-{component}/{job.name}")
            for job in plan_sweep(games, seeds=seeds, frames=frames, settings=sizes | changes)
        ]
        for component, changes in {"nothing": {}, **changes_by_component}.items()
    }
    jobs = sorted(chain(*jobs_by_component.values()), key=lambda job: job.config.seed)
    run_jobs(jobs, out, device, threads)

    variants = {}
    for component, row_jobs in jobs_by_component.items():
        results = read_results([out / job.name for job in row_jobs], None, None, print)
        (variants[component],) = group_results(results)
    default = variants["nothing"]
    print(f"| Without | {' | '.join(default.runs_by_game)} | Ratio | Minutes |")
    print("|---" * (len(default.runs_by_game) + 3) + "|")
    for component, variant in variants.items():
        print(format_row(component, variant, default))


def format_row(component: str, variant: Variant, default: Variant) -> str:
    """Mean scores, their geometric mean ratio above random play, and the minutes of a run."""
    evaluations = [[run.evaluation for run in runs] for runs in variant.runs_by_game.values()]
    scores = [format_score(statistics.fmean(run.mean for run in runs)) for runs in evaluations]
    comparison = compare_variants(variant, default)
    ratio = f"{comparison.geometric_mean.value:.2f}" if comparison else ""
    minutes = statistics.fmean(run.trained_seconds for runs in evaluations for run in runs) / 60
    return f"| {component} | {' | '.join(scores)} | {ratio} | {minutes:.1f} |"


if __name__ == "__main__":
    cyclopts.run(main)
