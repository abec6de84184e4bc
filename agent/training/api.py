"""`qcade.train` and `qcade.resume`."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from msgspec.structs import replace

from qcade.agent.devices.hardware import choose_hardware, configure_cpu
from qcade.agent.environments.factory import EnvFactory, EnvSource, restore_env_factory
from qcade.agent.environments.pool import EnvPool
from qcade.agent.inference.agent import Agent
from qcade.agent.recipes.recipe import resolve_setting_name
from qcade.agent.runs.config import RUN_FORMAT, parse_budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.extensions import Extensions
from qcade.agent.runs.identity import (
    format_resume_command,
    require_same_functions,
    require_same_game,
    require_valid_edits,
)
from qcade.agent.runs.model_file import read_model
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import (
    build_env_pool,
    build_extended_trainer,
    check_extensions,
    split_cores,
)
from qcade.agent.training.callbacks import (
    CheckpointSaver,
    ModelSaver,
    PathHooks,
    resolve_callbacks,
    write_learning_curve,
)
from qcade.agent.training.checkpoint import Checkpointer
from qcade.agent.training.evaluator import parse_evaluation_schedule
from qcade.agent.training.initialization import (
    adapt_to_source,
    copy_source_weights,
    load_source_agent,
)
from qcade.agent.training.loggers import MetricsLogger, TensorBoardLogger
from qcade.agent.training.progress import ProgressDisplay
from qcade.agent.training.resources import fit_to_machine
from qcade.agent.training.runner import Callback, TrainingRun
from qcade.common.config_file import merge_config_file
from qcade.common.errors import ConfigError, QcadeError, ResourceError
from qcade.common.quantities import format_count, format_duration, require_positive, require_type
from qcade.common.signals import TrainingInterrupted
from qcade.common.user_code import FunctionSource

_TRAIN_DEFAULTS = {
    "recipe": "fast",
    "seed": 0,
    "observation": "auto",
    "device": "auto",
    "precision": "auto",
    "checkpoint_seconds": 60.0,
}


def train(
    game: EnvSource | None = None,
    *,
    config: str | Path | None = None,
    recipe: str | None = None,
    frames: int | str | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    sticky: float | None = None,
    settings: Mapping[str, object] | None = None,
    observation: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    torso: FunctionSource | None = None,
    loss: FunctionSource | None = None,
    exploration: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    callbacks: Sequence[Callback | str] | None = None,
    init_from: Agent | str | Path | None = None,
    eval_every: int | str | None = None,
    eval_episodes: int | None = None,
    target_score: float | None = None,
    device: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    checkpoint_seconds: float | None = None,
    quiet: bool | None = None,
    on_start: Callable[[Path], None] = lambda path: None,
    on_checkpoint: Callable[[Path], None] = lambda path: None,
) -> Agent:
    """Train an agent in a new run directory, and return it.

    The keywords are the options of `qcade train`, with `settings` for `--set`; docs/training.md
    and docs/extending.md describe them. One that is None comes from the TOML file `config`, or
    else has its default: the recipe `fast`, seed 0, and the best device and precision.

    `game` is an Atari game, a Gymnasium id, or a function that returns an environment. Training
    ends after `frames` or `minutes`, whichever comes first. `on_start` is given the directory once
    it holds a model, and `on_checkpoint` after each checkpoint, while nothing writes to it. Ctrl-C
    saves the run before it raises KeyboardInterrupt.
    """
    arguments = dict(locals())
    start_time, hooks = time.monotonic(), PathHooks(on_start, on_checkpoint)
    options = _TRAIN_DEFAULTS | merge_config_file(config, arguments)
    if options.get("watch"):
        raise ConfigError(f"{config} sets watch, which only the command `qcade train` takes.")
    return _train_with_options(SimpleNamespace(**arguments | options), hooks, start_time)


def _train_with_options(options: SimpleNamespace, hooks: Callback, start_time: float) -> Agent:
    if options.game is None:
        raise ConfigError("Name a game, as the first argument or as `game` in the config file.")
    hardware = choose_hardware(options.device, options.precision, options.threads)
    require_positive(options.checkpoint_seconds, "checkpoint_seconds")
    extensions = Extensions.resolve(**{part: getattr(options, part) for part in Extensions._fields})
    callbacks = [hooks, *resolve_callbacks(options.callbacks)]
    config, env_factory = plan_run(
        options.game,
        options.recipe,
        seed=options.seed,
        budget=parse_budget(options.frames, options.minutes),
        sticky=options.sticky,
        settings=options.settings,
        observation=options.observation,
        env_args=options.env_args,
        extensions=extensions,
        hardware=hardware,
    )
    source, settings = None, options.settings or {}
    if options.init_from is not None:
        source = load_source_agent(options.init_from, extensions)
        config, env_factory = adapt_to_source(config, env_factory, source, settings)
    schedule = (options.eval_every, options.eval_episodes, options.target_score)
    config = replace(config, evaluation=parse_evaluation_schedule(*schedule, env_factory))
    title, out = config.environment.title, options.out
    directory = RunDirectory.find_unused(title) if out is None else RunDirectory(out)
    directory.require_empty()
    may_shrink = "replay_size" not in map(resolve_setting_name, settings)
    # The workers load their emulators while CUDA and the network are initialised.
    with closing(build_env_pool(config, env_factory, hardware)) as pool:
        config, buffer_device, notice = fit_to_machine(config, hardware, directory.path, may_shrink)
        trainer = build_extended_trainer(config, hardware, buffer_device, extensions)
        if source:
            copy_source_weights(source, trainer.learner.network, config.environment.action_names)
        check_extensions(config, extensions)
        with directory.hold_lock():
            directory.require_empty()
            checkpointer = Checkpointer(directory, trainer, hardware.cores)
            run = TrainingRun(directory, trainer, env_factory, hardware, start_time)
            if notice:
                print(notice, file=sys.stderr)
            _run_training(
                run, pool, checkpointer, options.checkpoint_seconds, options.quiet, callbacks
            )
    return _load_trained_agent(directory, env_factory, extensions)


def resume(
    run: str | Path,
    *,
    frames: int | str | None = None,
    minutes: float | None = None,
    env: EnvSource | None = None,
    torso: FunctionSource | None = None,
    loss: FunctionSource | None = None,
    exploration: FunctionSource | None = None,
    wrapper: FunctionSource | None = None,
    callbacks: Sequence[Callback | str] | None = None,
    eval_every: int | str | None = None,
    eval_episodes: int | None = None,
    target_score: float | None = None,
    discard_replay: bool = False,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    checkpoint_seconds: float = 60.0,
    quiet: bool = False,
    on_start: Callable[[Path], None] = lambda path: None,
    on_checkpoint: Callable[[Path], None] = lambda path: None,
) -> Agent:
    """Continue a run from its last checkpoint, and return the agent.

    `frames` and `minutes` replace the budget, and count what was trained before. `env`, `torso`,
    `loss`, `exploration` and `wrapper` name your own code again. `discard_replay` starts from an
    empty replay buffer, and refills it for `warmup_frames` before updates continue.
    """
    start_time = time.monotonic()
    hardware = choose_hardware(device, precision, threads)
    budget = parse_budget(frames, minutes)
    require_positive(checkpoint_seconds, "checkpoint_seconds")
    require_type(discard_replay, bool, "discard_replay", "True or False")
    all_callbacks = [PathHooks(on_start, on_checkpoint), *resolve_callbacks(callbacks)]
    extensions = Extensions.resolve(
        torso=torso, loss=loss, exploration=exploration, wrapper=wrapper
    )
    directory = RunDirectory(run)
    saved_config = directory.read_config()
    config = replace(saved_config, version=RUN_FORMAT, budget=budget or saved_config.budget)
    require_valid_edits(directory, config)
    require_same_functions(config, extensions)
    env_factory = restore_env_factory(EnvFactory(config.environment), env, None, extensions.wrapper)
    require_same_game(config.environment, env_factory.env_config)
    schedule = parse_evaluation_schedule(
        eval_every, eval_episodes, target_score, env_factory, config.evaluation
    )
    config = replace(config, evaluation=schedule)
    with directory.hold_lock():
        fit = fit_to_machine(config, hardware, directory.path, may_shrink=False, resuming=True)
        trainer = build_extended_trainer(config, hardware, fit.buffer_device, extensions)
        checkpointer = Checkpointer(directory, trainer, hardware.cores)
        # Only a run that was killed before its first checkpoint may start from nothing.
        if _has_training_output(directory) or config.initialization:
            checkpointer.restore(discard_replay)
        if trainer.progress < 1:
            previous_budget = checkpointer.saved_budget or saved_config.budget
            trainer.schedules.start_learning_rate_ramp(trainer.state, previous_budget)
            with closing(build_env_pool(config, env_factory, hardware)) as pool:
                resumed = TrainingRun(directory, trainer, env_factory, hardware, start_time)
                _run_training(resumed, pool, checkpointer, checkpoint_seconds, quiet, all_callbacks)
        elif budget:
            raise ConfigError(
                f"{directory.path} has already trained for {format_count(trainer.state.frames)} "
                f"frames in {format_duration(trainer.state.seconds)}. `frames=` and `minutes=` are "
                "totals, so give a larger one."
            )
        elif not directory.curve.exists():
            write_learning_curve(directory, config.environment, checkpointer.logger_state)
    return _load_trained_agent(directory, env_factory, extensions)


def _load_trained_agent(
    directory: RunDirectory, env_factory: EnvFactory, extensions: Extensions
) -> Agent:
    header, network = read_model(directory.model, extensions.torso)
    return Agent(network, env_factory, header.objective, header.history)


def _has_training_output(directory: RunDirectory) -> bool:
    paths = (directory.state, directory.model, directory.best, directory.metrics)
    return any(path.exists() for path in paths) or bool(directory.list_snapshots())


def _run_training(
    run: TrainingRun,
    pool: EnvPool,
    checkpointer: Checkpointer,
    checkpoint_seconds: float,
    quiet: bool,
    user_callbacks: Sequence[Callback],
) -> None:
    """Ctrl-C and SIGTERM save the run, and then raise `TrainingInterrupted`."""
    directory, config = run.directory, run.trainer.config
    resume_command = format_resume_command(directory.path, config)
    with ExitStack() as stack:
        stack.enter_context(configure_cpu(split_cores(config, run.hardware)[0]))
        # The user's functions may draw from PyTorch's global generator, as dropout does.
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(config.seed + run.frames)
        callbacks = [
            MetricsLogger(directory),
            TensorBoardLogger(directory),
            ModelSaver(checkpointer.logger_state),
            CheckpointSaver(checkpointer),
            *([] if quiet else [stack.enter_context(closing(ProgressDisplay(run)))]),
            *user_callbacks,
        ]
        try:
            directory.write_config(config)
            if checkpointer.is_outdated:
                checkpointer.save()
            signal_number = run.train(pool, callbacks, checkpoint_seconds)
        except (QcadeError, torch.OutOfMemoryError, MemoryError) as error:
            cause = error if isinstance(error, QcadeError) else ResourceError("Out of memory")
            raise type(cause)(
                f"{str(cause).rstrip('.')}.\nTraining stopped at frame "
                f"{run.trainer.state.frames:,}. `{resume_command}` continues from the last "
                "checkpoint."
            ) from error
    if signal_number:
        message = f"Stopped and saved. `{resume_command}` continues."
        raise TrainingInterrupted(signal_number, message)
