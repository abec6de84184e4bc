"""The immutable values that panels draw, and their construction from a playback."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qcade.agent.runs.model_file import History
from qcade.viewer.options import CHART_STEPS, View
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.returns import compute_realised_returns
from qcade.viewer.playback.rollouts import ReturnEstimate
from qcade.viewer.playback.saliency import compute_saliency
from qcade.viewer.playback.scale import Scale
from qcade.viewer.playback.sources import format_training_summary
from qcade.viewer.playback.step_record import ActionSource, StepRecord
from qcade.viewer.playback.what_if import Branch
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import format_compact, format_fixed
from qcade.viewer.rendering.theme import Color

_CHART_LOOKAHEAD_STEPS = CHART_STEPS // 3
# One step is too brief for its badge to be read.
_BADGE_SECONDS = 1.0
# Atoms with less than this fraction of the highest probability do not widen the scale.
_MIN_RELATIVE_PROBABILITY = 0.05

Label = tuple[str, Color]


class ValueSeries(NamedTuple):
    """What the value chart shows of `CHART_STEPS` steps from `start_step`."""

    start_step: int
    records: tuple[StepRecord, ...]
    predicted: np.ndarray
    realised: np.ndarray
    unknown_weights: np.ndarray
    """The weight in each realised return of rewards that are still to come."""
    ghost: np.ndarray
    """Steps and predicted values of the future that a what-if replaced, [N, 2]."""
    alternative: np.ndarray
    """The same for the part of the what-if's own future that has not been played yet."""

    def get_value_range(self) -> tuple[float, float]:
        values = np.r_[self.predicted, self.realised, self.ghost[:, 1], self.alternative[:, 1]]
        return float(values.min()), float(values.max())


@dataclass(frozen=True, eq=False, kw_only=True)
class RenderState:
    """One agent at one step."""

    record: StepRecord
    view: View
    name: str
    subtitle: str
    action_names: tuple[str, ...]
    clip_rewards: bool
    observes_images: bool
    steps_per_second: float
    training_status: str
    training_summary: str
    training_history: History
    scale: Scale
    chart_range: tuple[float, float]
    series: ValueSeries | None
    distribution: tuple[np.ndarray, np.ndarray] | None
    """Return atoms and their probabilities, both [actions, atoms]."""
    estimates: tuple[ReturnEstimate | None, ...] | None
    saliency: np.ndarray | None
    badges: tuple[Label, ...]


def get_state_key(playback: Playback) -> object:
    """Changes whenever `build_render_state` would give another result for the same view."""
    what_if, rollouts = playback.what_if, playback.get_visible_rollouts()
    branches = (what_if.original, what_if.alternative) if what_if else ()
    return (
        playback.record,
        playback.is_rewound and playback.history[-1],
        id(playback.q_function),
        playback.training_status,
        playback.human_policy is None,
        rollouts and rollouts.estimates,
        [(len(branch.values) // 30, branch.last_record.ended) for branch in branches],
    )


def build_render_state(
    playback: Playback, view: View, panels: Collection[str], shows_label: bool
) -> RenderState:
    """Computes only what `panels` require."""
    record, q_function, config = playback.record, playback.q_function, playback.config
    action_names = tuple(
        f"action {name}" if name.isdigit() else name for name in config.action_names
    )
    rollouts = playback.get_visible_rollouts()
    badges = _list_badges(playback, action_names)
    distribution = saliency = None
    if view.bars == "absolute" and view.distributions and q_function.distributional:
        distribution = atoms, probabilities = q_function.returns(record.observation)
        is_visible = probabilities >= _MIN_RELATIVE_PROBABILITY * probabilities.max()
        playback.scale_tracker.include_values(atoms[is_visible])
    if view.saliency and record.observation.ndim == 3:
        action, subject = view.saliency_action, "the best action"
        if action is not None and action < len(action_names):
            subject = action_names[action]
        else:
            action = record.greedy_action
        saliency = compute_saliency(q_function, record.observation, action)
        badges.insert(0, (f"Saliency for {subject}", theme.MUTED))
    scale = playback.scale_tracker.scale
    series = _build_value_series(playback) if "value" in panels else None
    low, high = series.get_value_range() if series else (0.0, 0.0)
    summary = format_training_summary(q_function)
    return RenderState(
        record=record,
        view=view,
        name=playback.label if shows_label else config.title,
        subtitle=config.title if shows_label else summary,
        action_names=action_names,
        clip_rewards=q_function.objective.clip_rewards,
        observes_images=config.has_pictures,
        steps_per_second=playback.steps_per_second,
        training_status=playback.training_status,
        training_summary=summary,
        training_history=q_function.history,
        scale=scale,
        chart_range=(min(low, 0), max(high, scale.max_value)),
        series=series,
        distribution=distribution,
        estimates=rollouts.estimates if rollouts else None,
        saliency=saliency,
        badges=tuple(badges),
    )


def _build_value_series(playback: Playback) -> ValueSeries:
    step, what_if = playback.record.step, playback.what_if
    if what_if and what_if.record.episode != playback.record.episode:
        what_if = None
    end_step = step + min(playback.future_step_count, _CHART_LOOKAHEAD_STEPS) * playback.is_rewound
    if what_if:
        end_step = max(end_step, min(step, what_if.record.step) + _CHART_LOOKAHEAD_STEPS)
    start_step = max(end_step + 1 - CHART_STEPS, 0)
    # Records beyond the chart's right edge still contribute to the returns inside it.
    records, _ = playback.get_nearby_records(step - start_step, CHART_STEPS * playback.is_rewound)
    realised, unknown_weights = compute_realised_returns(records)
    count = min(start_step + CHART_STEPS - records[0].step, len(records))
    ghost = alternative = np.empty((0, 2))
    if what_if:
        fork_step, stop_step = what_if.record.step, start_step + CHART_STEPS
        ghost = _slice_branch(what_if.original, fork_step, start_step, stop_step)
        alternative = _slice_branch(what_if.alternative, fork_step, records[-1].step, stop_step)
    return ValueSeries(
        start_step,
        tuple(records[:count]),
        np.array([0.0 if record.terminated else record.value for record in records[:count]]),
        realised[:count],
        unknown_weights[:count],
        ghost,
        alternative,
    )


def _slice_branch(branch: Branch, fork_step: int, start_step: int, stop_step: int) -> np.ndarray:
    start_step = max(start_step, fork_step)
    values = branch.values[start_step - fork_step : max(stop_step - fork_step, 0)]
    return np.c_[start_step + np.arange(len(values)), values]


def _list_badges(playback: Playback, action_names: tuple[str, ...]) -> list[Label]:
    record, what_if = playback.record, playback.what_if
    scale = playback.scale_tracker.scale
    magnitude = max(-scale.min_value, scale.max_value, scale.max_gap)
    recent, _ = playback.get_nearby_records(round(_BADGE_SECONDS * playback.steps_per_second), 0)
    badges = []
    if forced := [item.action for item in recent if item.action_source == ActionSource.AUTO_FIRE]:
        badges.append((f"Forced serve: {action_names[forced[-1]]}", theme.AMBER))
    stats = record.human_stats
    was_human = any(item.action_source == ActionSource.HUMAN for item in recent)
    if stats.decision_count and (playback.human_policy or was_human):
        agreement = f"agreed {stats.agreement_count} of {stats.decision_count}"
        gap = format_fixed(stats.mean_gap, magnitude)
        badges.append((f"You: {agreement}, value given up {gap} per decision", theme.AMBER))
    elif playback.human_policy:
        badges.append(("You have control", theme.AMBER))
    if what_if and what_if.record.episode == record.episode:
        elapsed_steps = record.step - what_if.record.step
        if 0 <= elapsed_steps < CHART_STEPS or record.ended:
            for prefix, branch, color in (
                ("Original", what_if.original, theme.TEXT),
                ("What if", what_if.alternative, theme.AMBER),
            ):
                outcome = _describe_branch(branch, magnitude)
                badges.append((f"{prefix} {action_names[branch.action]}: {outcome}", color))
    if record.ended:
        reason = "Game over" if record.terminated else "Time limit"
        badges.append((f"{reason}: score {format_compact(record.score)}", theme.TEXT))
    return badges


def _describe_branch(branch: Branch, magnitude: float) -> str:
    score = format_compact(branch.last_record.score)
    if not branch.last_record.ended:
        return f"playing it out, score {score} so far"
    return f"return {format_fixed(branch.total, magnitude)}, final score {score}"
