"""The default's scores against those of another installation of qcade, at given budgets.

python benchmarks/against_release.py OTHER_PYTHON GAME... --out runs/release
    [--minutes 4] [--other-minutes 8] [--seed 0]

Runs alternate, on every core that the process may use. A rerun skips those that are scored.
"""

import statistics
import subprocess
import sys
from pathlib import Path

import cyclopts

import qcade
from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.inference.evaluation_file import load_evaluation, save_evaluation
from qcade.agent.reports.statistics import MIN_NORMALISED_SCORE
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.common.quantities import format_score


def main(
    other_python: str,
    *games: str,
    out: Path,
    minutes: float = 4,
    other_minutes: float = 8,
    seed: int = 0,
) -> None:
    ratios, out = [], out.resolve()
    for game in games:
        results = (
            score_run(sys.executable, game, minutes, seed, out / "this"),
            score_run(other_python, game, other_minutes, seed, out / "other"),
        )
        ours, theirs = map(get_normalised_score, results)
        ratios.append(ours / theirs)
        scores = (f"{format_score(run.mean)} at {run.trained_frames:,} frames" for run in results)
        print(f"{game}: {' against '.join(scores)}, a ratio of {ratios[-1]:.2f}", flush=True)
    print(f"Geometric mean of scores above random: {statistics.geometric_mean(ratios):.2f}")


def get_normalised_score(result: Evaluation) -> float:
    if result.human_normalised is None:
        raise SystemExit(f"{result.game} has no published random and human scores.")
    return max(result.human_normalised, MIN_NORMALISED_SCORE)


def score_run(python: str, game: str, minutes: float, seed: int, directory: Path) -> Evaluation:
    """This installation scores both sides, so that they play the same episodes."""
    path = directory / f"{game}-{minutes:g}-minutes-seed-{seed}"
    run = RunDirectory(path)
    if not (is_run(path) and load_evaluation(run)):
        options = ["--minutes", str(minutes), "--seed", str(seed), "--out", str(path)]
        arguments = ["resume", str(path)] if is_run(path) else ["train", game, *options]
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / "output.log").open("a") as log:
            # In a checkout, `-m` would import that checkout instead of the installation.
            command = [python, "-m", "qcade", *arguments]
            subprocess.run(command, cwd=directory, stdout=log, stderr=log, check=True)
        save_evaluation(run, qcade.evaluate(path / "model.safetensors"))
    evaluation = load_evaluation(run)
    assert evaluation
    return evaluation


if __name__ == "__main__":
    cyclopts.run(main)
