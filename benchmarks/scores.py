"""Score against wall-clock time, over games and seeds, beside a tuned Stable-Baselines3.

python benchmarks/scores.py pong --out runs/scores [--minutes 5] [--seeds 3] [--peer-seeds 1]

Runs go one at a time, on every core that the process may use. A rerun skips finished runs.
"""

import json
import statistics
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np
from matplotlib.figure import Figure

import qcade
from qcade.agent.environments.config import ATARI_FRAME_SKIP
from qcade.agent.environments.factory import DEFAULT_STICKY
from qcade.agent.inference.evaluation_file import load_evaluation
from qcade.agent.interop.importing import import_agent
from qcade.agent.recipes.catalogue import FAST
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.plotting import COLOURS, format_axes
from qcade.agent.sweeps.grid import plan_sweep
from qcade.agent.sweeps.job import Job, is_finished, run_job

QCADE_LABEL, PEER_LABEL = "qcade", "Stable-Baselines3, tuned"


class RunResult(NamedTuple):
    score: float
    frames: int
    curve: list[tuple[int, float, float]]


def main(
    *games: str,
    out: Path,
    minutes: float = 5,
    seeds: int = 3,
    peer_seeds: int = 1,
    sticky: float = DEFAULT_STICKY,
) -> None:
    results: dict[str, dict[str, list[RunResult]]] = {}
    for job in plan_sweep(games, seeds=seeds, minutes=minutes, sticky=sticky):
        game, seed = job.config.environment.game, job.config.seed
        runners = {QCADE_LABEL: run_qcade} | ({PEER_LABEL: run_peer} if seed < peer_seeds else {})
        for name, runner in runners.items():
            result = runner(job, out)
            results.setdefault(game, {}).setdefault(name, []).append(result)
            print(f"{game}, {name}, seed {seed}: {result.score:,.1f} at {result.frames:,} frames")
    for game, by_name in results.items():
        for name, runs in by_name.items():
            print(f"{game}, {name}: median {statistics.median(run.score for run in runs):,.1f}")
    plot_results(results).savefig(out / "scores.png", dpi=110)


def run_qcade(job: Job, out: Path) -> RunResult:
    path = out / job.name
    if not is_finished(job, path):
        run_job(job, path)
    evaluation = load_evaluation(RunDirectory(path))
    assert evaluation
    return RunResult(evaluation.mean, evaluation.trained_frames, qcade.load(path).history.curve)


def run_peer(job: Job, out: Path) -> RunResult:
    from peer import start_peer_process

    with start_peer_process() as process:
        return process.submit(train_peer, job, out).result()


def train_peer(job: Job, out: Path) -> RunResult:
    from peer import TUNED, TimeLimitCallback, make_peer

    seed, sticky, seconds = (
        job.config.seed,
        job.config.environment.sticky,
        job.config.budget.seconds,
    )
    saved = out / f"peer-{job.config.environment.game}-sticky-{sticky:g}-{seconds:g}s-{seed}.json"
    if not saved.exists():
        assert seconds
        clock, steps = TimeLimitCallback(seconds), 10**9
        exploration_fraction = (
            (FAST.warmup_frames + FAST.exploration_frames) / ATARI_FRAME_SKIP / steps
        )
        model = make_peer(
            job.game, seed=seed, sticky=sticky, exploration_fraction=exploration_fraction, **TUNED
        )
        model.learn(steps, clock)
        model.save(saved.with_suffix(".zip"))
        agent = import_agent(saved.with_suffix(".zip"), job.game)
        score = qcade.evaluate(agent, job.episodes, sticky=sticky).mean
        frames = ATARI_FRAME_SKIP * model.num_timesteps
        saved.write_text(json.dumps(RunResult(score, frames, clock.curve)))
    return RunResult(*json.loads(saved.read_text()))


def plot_results(results: dict[str, dict[str, list[RunResult]]]) -> Figure:
    """A line for each run's training score, and a dot for its greedy score at the end."""
    columns = min(len(results), 4)
    rows = -(-len(results) // columns)
    figure = Figure((max(3.4 * columns, 6.4), 0.8 + 2.7 * rows), layout="constrained")
    lines = {}
    for index, (game, by_name) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(game.replace("_", " ").title(), loc="left")
        for colour, (name, runs) in zip(COLOURS, by_name.items(), strict=False):
            for run in runs:
                _, seconds, scores = np.reshape(run.curve, (-1, 3)).T
                (lines[name],) = axes.plot(seconds / 60, scores, color=colour)
                axes.plot(seconds.max(initial=0) / 60, run.score, "o", color=colour)
        format_axes(axes, game, "seconds", "score")
    figure.legend(lines.values(), lines, loc="outside upper left", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    cyclopts.run(main)
