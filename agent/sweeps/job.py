"""One run of a sweep, on this machine or on a cluster's node."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from qcade.agent.devices.hardware import Hardware
from qcade.agent.inference.evaluation import evaluate
from qcade.agent.inference.evaluation_file import load_evaluation, save_evaluation
from qcade.agent.networks.architecture import design_network
from qcade.agent.recipes.scaling import SCALED_SETTINGS
from qcade.agent.runs.config import RunConfig
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.agent.runs.planning import plan_run
from qcade.agent.runs.tensor_files import wrap_read_errors
from qcade.agent.training.api import resume, train
from qcade.common.errors import ConfigError, QcadeError
from qcade.common.files import read_json_text, write_atomically

# Settings that `train` fits to the machine unless they are given.
_MACHINE_DEPENDENT_SETTINGS = frozenset({"replay_size", *SCALED_SETTINGS})


class Job(msgspec.Struct, frozen=True):
    name: str
    """The run directory, relative to the sweep's."""
    game: str
    """As the user named it, or the config's name for a function."""
    settings: dict[str, str]
    """The settings that were given, by their canonical names."""
    config: RunConfig
    episodes: int
    checkpoint_seconds: float
    observation: str
    user_code: bytes
    """The pickled functions and callbacks for `train`. A node needs no copy of their files."""

    def plan_config(self, hardware: Hardware) -> RunConfig:
        """The config that `train` resolves on `hardware`. `config` has the sizes for two cores."""
        config = self.config
        if config.environment.kind != "atari":
            return config
        return plan_run(
            config.environment.game,
            config.recipe_name,
            seed=config.seed,
            budget=config.budget,
            sticky=config.environment.sticky,
            settings=self.settings,
            hardware=hardware,
        )[0]


class JobResult(NamedTuple):
    job: Job
    error: str | None = None


OnStart = Callable[[Job], None]


def is_finished(job: Job, path: Path) -> bool:
    """Whether `path` holds the job's evaluated run. Raises if it holds a different run."""
    if not is_run(path):
        return False
    run = RunDirectory(path)
    run_config = run.read_config()
    actual, expected = (
        config.get_conditions() | {"game": config.environment.game, "seed": config.seed}
        for config in (run_config, job.config)
    )
    ignored = _find_fitted_settings(run) - job.settings.keys()
    is_custom = run_config.architecture.custom_torso
    if is_custom or actual["layers"] == design_network(run_config.recipe, run_config.environment):
        ignored |= {"layers"}  # They follow from the settings, which are compared.
    differences = [
        name if name == "layers" else f"{name} ({actual.get(name)}, not {expected.get(name)})"
        for name in expected | actual
        if name not in ignored and actual.get(name) != expected.get(name)
    ]
    if differences:
        raise ConfigError(
            f"It holds a run with other settings: {', '.join(differences)}. Choose another `out=`."
        )
    evaluation = load_evaluation(run)
    return evaluation is not None and len(evaluation.scores) >= job.episodes


def _find_fitted_settings(run: RunDirectory) -> frozenset[str]:
    """The machine-dependent settings that the run is known not to have been given."""
    if not run.sweep_settings.exists():
        return frozenset()
    with wrap_read_errors(run.sweep_settings, "settings"):
        settings = msgspec.json.decode(read_json_text(run.sweep_settings), type=dict[str, str])
    return _MACHINE_DEPENDENT_SETTINGS.difference(settings)


def run_job(job: Job, path: Path, **options: Any) -> None:
    """Train or resume, and then evaluate. `options` are those that `train` and `resume` share."""
    run, config, seconds = RunDirectory(path), job.config, job.config.budget.seconds
    options |= {"quiet": True, "checkpoint_seconds": job.checkpoint_seconds}
    user_code = pickle.loads(job.user_code)
    game = user_code.pop("game")
    if is_run(path):
        env = game if callable(game) or ":" in game else None
        agent = resume(path, env=env, **user_code, **options)
    else:
        settings_json = msgspec.json.encode(job.settings) + b"\n"
        agent = train(
            game,
            recipe=config.recipe_name,
            frames=config.budget.frames,
            minutes=seconds and seconds / 60,
            seed=config.seed,
            out=path,
            sticky=config.environment.sticky,
            settings=job.settings,
            observation=job.observation,
            env_args=config.environment.env_args,
            eval_every=config.evaluation.period_frames if config.evaluation else None,
            **user_code,
            on_start=lambda _: write_atomically(run.sweep_settings, settings_json),
            **options,
        )
    hardware_options = {name: options[name] for name in ("device", "threads") if name in options}
    save_evaluation(run, evaluate(agent, job.episodes, **hardware_options))


def format_error(error: BaseException) -> str:
    return str(error) if isinstance(error, QcadeError) else f"{type(error).__name__}: {error}"
