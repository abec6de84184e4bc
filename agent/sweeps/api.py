"""`qcade.sweep`."""

import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qcade.agent.environments.factory import EnvSource
from qcade.agent.inference.evaluation import Evaluation
from qcade.agent.inference.evaluation_file import load_evaluation
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.sweeps.grid import plan_sweep
from qcade.agent.sweeps.job import Job, JobResult, is_finished
from qcade.agent.sweeps.local import allocate_slots, run_locally
from qcade.agent.training.runner import Callback
from qcade.common.errors import QcadeError, ResourceError
from qcade.common.files import expand_path
from qcade.common.quantities import format_score
from qcade.common.user_code import FunctionSource


def sweep(
    games: EnvSource | Sequence[EnvSource],
    *,
    out: str | Path,
    seeds: int = 3,
    recipe: str | Sequence[str] = "fast",
    vary: Mapping[str, Any] | Sequence[tuple[str, Any]] | None = None,
    settings: Mapping[str, object] | None = None,
    frames: int | str | None = None,
    minutes: float | None = None,
    sticky: float | None = None,
    observation: str = "auto",
    env_args: Mapping[str, Any] | None = None,
    torso: FunctionSource | None = None,
    loss: FunctionSource | None = None,
    exploration: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    callbacks: Sequence[Callback | str] | None = None,
    eval_every: int | str | None = None,
    episodes: int = 30,
    ray: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    checkpoint_seconds: float = 60.0,
    quiet: bool = False,
    format_message: Callable[[str], str] = str,
) -> dict[str, Evaluation]:
    """Train and evaluate games × recipes × `vary` × seeds, and return the scores by run name.

    The keywords are the options of `qcade sweep`, which docs/experiments.md describes. `vary` maps
    a key to a list of values. Called again, it skips the finished runs and resumes the rest.
    """
    if ray and not importlib.util.find_spec("ray"):
        raise ResourceError("`ray=` needs Ray. Install it with `pip install ray`.")
    out = expand_path(out)
    recipes = [recipe] if isinstance(recipe, str) else recipe
    jobs = plan_sweep(
        list(games) if isinstance(games, list | tuple) else [games],  # type: ignore[list-item]
        seeds=seeds,
        recipes=[name for names in recipes for name in names.split(",")],
        settings=settings or {},
        varied=list(vary.items() if isinstance(vary, Mapping) else vary or ()),
        frames=frames,
        minutes=minutes,
        sticky=sticky,
        observation=observation,
        env_args=env_args,
        functions={"torso": torso, "loss": loss, "exploration": exploration, "wrapper": wrapper},
        callbacks=callbacks,
        eval_every=eval_every,
        episodes=episodes,
        checkpoint_seconds=checkpoint_seconds,
    )
    return run_jobs(jobs, out, device, threads, ray=ray, quiet=quiet, format_message=format_message)


def run_jobs(
    jobs: Sequence[Job],
    out: Path,
    device: str,
    threads: int | None,
    *,
    ray: str | None = None,
    quiet: bool = False,
    format_message: Callable[[str], str] = str,
) -> dict[str, Evaluation]:
    """Run the unfinished jobs, and return every job's scores. Raises at the end if any failed."""
    evaluations: dict[str, Evaluation] = {}

    def print_status(message: str) -> None:
        if not quiet:
            print(message, file=sys.stderr, flush=True)

    def record_results(results: Iterable[JobResult]) -> int:
        """Returns the number of failures."""
        failure_count = 0
        for job, error in results:
            if error is None and (evaluation := load_evaluation(RunDirectory(out / job.name))):
                evaluations[job.name] = evaluation
                mean, episode_count = format_score(evaluation.mean), len(evaluation.scores)
                if not quiet:
                    print(f"{job.name}: {mean} over {episode_count} episodes", flush=True)
            else:
                failure_count += 1
                print(
                    f"{job.name} failed: {format_message(str(error))}", file=sys.stderr, flush=True
                )
        return failure_count

    def on_start(job: Job) -> None:
        print_status(f"Started {job.name}")

    slots = allocate_slots(jobs, "cpu" if ray else device, threads)
    pending, existing = _partition_jobs(jobs, out)
    conflict_count = record_results(existing)
    print_status(f"{len(pending)} of {len(jobs)} runs to do.")
    if ray:
        from qcade.agent.sweeps.cluster import run_on_cluster

        results = run_on_cluster(pending, out, ray, device, threads, on_start)
    else:
        results = run_locally(pending, out, slots, on_start)
    if failure_count := conflict_count + record_results(results):
        remedy = "" if conflict_count else " The same command retries them."
        raise QcadeError(f"{failure_count} of {len(jobs)} runs failed.{remedy}")
    return {job.name: evaluations[job.name] for job in jobs}


def _partition_jobs(jobs: Sequence[Job], out: Path) -> tuple[list[Job], list[JobResult]]:
    """The jobs to run, and the results of those that are finished or in conflict."""
    pending, existing = [], []
    for job in jobs:
        try:
            if is_finished(job, out / job.name):
                existing.append(JobResult(job))
            else:
                pending.append(job)
        except QcadeError as error:
            existing.append(JobResult(job, str(error)))
    return pending, existing
