"""Loads the agents that a user names, and opens a playback for each."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from qcade.agent.environments.factory import EnvSource
from qcade.agent.inference.loading import load_q_function
from qcade.agent.inference.q_function import QFunction
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.agent.runs.model_file import read_model_header
from qcade.common.errors import ConfigError
from qcade.common.quantities import format_count, format_duration, parse_count
from qcade.viewer.playback.playback import REWIND_STEPS, Playback
from qcade.viewer.playback.step_record import EpisodeId

Source = QFunction | str | Path
_MAX_AGENT_COUNT = 6
_PROGRESS_SNAPSHOT_COUNT = 4


class LabeledAgent(NamedTuple):
    q_function: QFunction
    label: str
    run: RunDirectory | None
    """The run whose latest model this is."""


def load_agents(
    agents: Source | Sequence[Source],
    labels: str | Sequence[str] | None = None,
    progress: bool = False,
    env: EnvSource | None = None,
    **load_options: Any,
) -> list[LabeledAgent]:
    sources: list[Any] = list(agents) if isinstance(agents, list | tuple) else [agents]
    if progress:
        sources = _list_progress_models(sources)
    if not 1 <= len(sources) <= _MAX_AGENT_COUNT:
        raise ConfigError(f"Name from 1 to {_MAX_AGENT_COUNT} agents; got {len(sources)}.")
    labels = [labels] if isinstance(labels, str) else labels
    if labels and len(labels) != len(sources):
        raise ConfigError(
            f"label needs one text per agent; got {len(labels)} for {len(sources)} agents."
        )
    loaded_agents = []
    for index, source in enumerate(sources):
        q_function = load_q_function(source, env, **load_options)
        if labels:
            label = str(labels[index])
        elif progress:
            label = f"{format_count(q_function.history.frames)} frames"
        elif isinstance(source, str | Path):
            label = Path(source).resolve().name.removesuffix(".safetensors")
        else:
            label = f"agent {index + 1}"
        loaded_agents.append(LabeledAgent(q_function, label, _find_run(source)))
    return loaded_agents


def parse_episode(seed: int | str, episode: int | str | None) -> EpisodeId:
    index = None if episode is None else parse_count(episode, "episode")
    return EpisodeId(parse_count(seed, "seed"), index)


@contextmanager
def open_playbacks(
    agents: Sequence[LabeledAgent], episode: EpisodeId, history_steps: int = REWIND_STEPS
) -> Iterator[list[Playback]]:
    with ExitStack() as stack:
        stack.enter_context(limit_to_one_thread())
        yield [
            stack.enter_context(closing(Playback(q_function, episode, label, history_steps)))
            for q_function, label, _ in agents
        ]


def skip_ahead(playbacks: Sequence[Playback], seconds: float) -> None:
    """Play the first `seconds` of the episode. It is an error if no agent's episode is longer."""
    for playback in playbacks:
        playback.fast_forward(round(seconds * playback.steps_per_second))
    if seconds and all(playback.record.ended for playback in playbacks):
        duration = max(playback.record.step / playback.steps_per_second for playback in playbacks)
        raise ConfigError(
            f"skip is {seconds:g} s, but the episode ends after {duration:.1f} s. "
            "Skip less, or choose another episode or seed."
        )


def format_training_summary(q_function: QFunction) -> str:
    history = q_function.history
    if not history.frames:
        return "untrained" if history.recipe_name else ""
    duration = f" in {format_duration(history.seconds)}" if history.seconds else ""
    return f"{format_count(history.frames)} frames{duration}"


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """A batch of one gains nothing from more threads, and they would compete with training."""
    torch_thread_count, cv2_thread_count = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        torch.set_num_threads(torch_thread_count)
        cv2.setNumThreads(cv2_thread_count)


def _find_run(source: Source) -> RunDirectory | None:
    is_run_path = isinstance(source, str | Path) and is_run(source)
    return RunDirectory(str(source)) if is_run_path else None


def _list_progress_models(sources: Sequence[Source]) -> list[Path]:
    """A run's models, evenly spaced from its first snapshot to its latest weights."""
    run = _find_run(sources[0]) if len(sources) == 1 else None
    if run is None:
        raise ConfigError("progress shows the snapshots of one run. Name a single run directory.")
    models = run.list_snapshots()
    if not models:
        raise ConfigError(f"{sources[0]} has no snapshots yet. Train it for longer.")
    if len({read_model_header(path).history.frames for path in (models[-1], run.model)}) > 1:
        models = [*models, run.model]
    indices = np.linspace(0, len(models) - 1, min(len(models), _PROGRESS_SNAPSHOT_COUNT))
    return [models[round(index)] for index in indices]
