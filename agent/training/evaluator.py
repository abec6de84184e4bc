"""Greedy evaluation during training."""

import copy

from qcade.agent.devices.hardware import Hardware
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.inference.agent import Agent
from qcade.agent.inference.evaluation import Evaluation, evaluate
from qcade.agent.recipes.objective import Objective
from qcade.agent.runs.config import EvaluationSchedule
from qcade.agent.runs.model_file import History
from qcade.agent.training.trainer import Trainer
from qcade.common.errors import ConfigError
from qcade.common.quantities import parse_count, parse_episode_count, require_finite

# These episodes select the best model, so they must not be those of `evaluate`'s usual seeds.
EVALUATION_SEED = 2**40
_DEFAULT_PERIOD_STEPS = {True: 62_500, False: 5_000}


def parse_evaluation_schedule(
    eval_every: int | str | None,
    eval_episodes: int | str | None,
    target_score: float | None,
    env_factory: EnvFactory,
    saved: EvaluationSchedule | None = None,
) -> EvaluationSchedule | None:
    """The given values replace those of `saved`. A target alone gets a default period."""
    if eval_every is None and target_score is None and saved is None:
        if eval_episodes is not None:
            raise ConfigError("`eval_episodes=` needs `eval_every=` or `target_score=`.")
        return None
    config = env_factory.env_config
    default_period = _DEFAULT_PERIOD_STEPS[config.has_pictures] * config.frames_per_step
    base = saved or EvaluationSchedule(default_period)
    return EvaluationSchedule(
        base.period_frames if eval_every is None else parse_count(eval_every, "eval_every", 1),
        base.episodes if eval_episodes is None else parse_episode_count(eval_episodes),
        base.target_score if target_score is None else require_finite(target_score, "target_score"),
    )


def copy_agent(trainer: Trainer, env_factory: EnvFactory) -> Agent:
    """An agent with the current weights, which computes as the saved model will."""
    network, state = copy.deepcopy(trainer.learner.network).cpu(), trainer.state
    network.bf16 = False
    network.clear_noise()
    history = History(
        recipe_name=trainer.config.recipe_name, frames=state.frames, seconds=state.seconds
    )
    return Agent(network, env_factory, Objective.from_recipe(trainer.config.recipe), history)


def evaluate_agent(agent: Agent, schedule: EvaluationSchedule, hardware: Hardware) -> Evaluation:
    device = str(hardware.device)
    return evaluate(
        agent, schedule.episodes, EVALUATION_SEED, device=device, threads=hardware.cores
    )
