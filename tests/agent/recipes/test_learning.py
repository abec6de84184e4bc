"""Every recipe through the one real training loop."""

import pytest
import torch
from toys import Catch, iterate_steps, make_trainer, shrink_recipe, spend_budget

import qcade
from qcade.agent.recipes.catalogue import RECIPES
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.planning import plan_run

# Learning rates for thousands of frames, where the recipes' own are for millions.
LEARNING_RATES = {"sgd": 0.015, "rmsprop": 1e-3, "adam": 1e-3, "radam": 3e-3, "muon": 1e-3}
# The IMPALA torso's updates are the slowest, so it takes fewer and larger ones.
SETTINGS = {"strong": {"learning_rate": 3e-3, "update_period_frames": 12}}
BALL_SEEDS = {Catch().reset(seed=seed)[0][0].argmax(): seed for seed in range(50)}.values()


def catches_every_ball(trainer):
    """Whether greedy play wins from all five starts, and expects to from its first move."""
    env = trainer.env_factory.make_env()
    for seed in BALL_SEEDS:
        observation, _ = env.reset(seed=seed)
        for _ in range(2):
            q_values = trainer.learner.network.q_values(torch.from_numpy(observation)[None])[0]
            observation, reward, *_ = env.step(int(q_values.argmax()))
            if q_values.max() < 0.3 or reward < 0:
                return False
    return True


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_learns_catch_from_pixels(name):
    recipe = RECIPES[name].recipe
    recipe = shrink_recipe(recipe, learning_rate=LEARNING_RATES[recipe.optimizer])
    trainer = make_trainer(Catch, recipe.with_settings(SETTINGS.get(name, {})), frames=20_000)
    assert not catches_every_ball(trainer)
    consecutive_successes = 0
    for index, _ in enumerate(iterate_steps(trainer)):
        if index % 50 == 0:
            consecutive_successes = (consecutive_successes + 1) * catches_every_ball(trainer)
        if trainer.progress >= 1 or consecutive_successes == 3:
            break
    assert consecutive_successes == 3


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_accepts_vector_observations(name):
    config, _ = plan_run("CartPole-v1", name)
    trainer = make_trainer("CartPole-v1", config.recipe, config.recipe.warmup_frames + 2_000)
    for _ in iterate_steps(trainer):
        if trainer.learner.update_count == 3:
            break
    assert trainer.progress < 1 and trainer.learner.metrics.read_summary(3).loss > 0


def test_textbook_balances_cartpole(tmp_path):
    """The claim of how-it-works.md, by the book's rule."""
    agent = qcade.train("CartPole-v1", recipe="textbook", frames=8_000, out=tmp_path, quiet=True)
    rule = {"batch_size": 1, "target_period_updates": 0, "optimizer": "sgd", "huber": False}
    assert (rule | {"max_gradient_norm": 0, "n_step": 1}).items() <= agent.history.settings.items()
    assert qcade.evaluate(agent, episodes=10, threads=1).mean >= 150


@pytest.mark.parametrize(("name", "expected"), [("rainbow", [0.4, 0.7, 1]), ("strong", [0.2] * 3)])
def test_importance_exponent_schedule(name, expected):
    buffer = make_trainer(Catch, shrink_recipe(RECIPES[name].recipe), frames=1).buffer
    assert [buffer.draw_samples(progress)[-1] for progress in (0, 0.5, 1)] == pytest.approx(
        expected
    )


def make_small_recipe(**settings):
    return Recipe(torso="mlp", hidden=4, warmup_frames=100, replay_size=1000, **settings)


@pytest.mark.parametrize("envs", [1, 3, 16])
def test_update_and_sync_counts_are_independent_of_envs(envs):
    trainer = make_trainer(
        "CartPole-v1", make_small_recipe(envs=envs, target_period_updates=10), frames=1
    )
    copies, learner = [], trainer.learner
    learner.target.register_load_state_dict_post_hook(
        lambda *_: copies.append(learner.update_count)
    )
    for _ in iterate_steps(trainer):
        if learner.update_count == 100:
            break
    assert 100 + 100 * 4 <= trainer.state.frames < 100 + 100 * 4 + envs
    assert copies == list(range(0, 100, 10))


def test_update_after_episode():
    trainer = make_trainer("CartPole-v1", make_small_recipe(update_after="game"), frames=1)
    episode_ends, update_times, updates = set(), set(), 0
    for finished in iterate_steps(trainer):
        frames = trainer.state.frames
        episode_ends |= {frames} if finished else set()
        update_times |= {frames} if trainer.learner.update_count > updates else set()
        updates = trainer.learner.update_count
        if frames > 400 and not finished and frames not in episode_ends:
            break
    assert update_times == {end for end in episode_ends if end >= 104}
    assert updates == (max(episode_ends) - 100) // 4


@pytest.mark.parametrize("name", ["rainbow", "pqn", "strong"])
def test_seed_determines_weights(name):
    def train_weights(seed):
        recipe = shrink_recipe(RECIPES[name].recipe, warmup_frames=200)
        trainer = make_trainer(Catch, recipe, frames=280, seed=seed)
        spend_budget(trainer)
        assert trainer.learner.update_count
        return torch.cat([weight.flatten() for weight in trainer.learner.network.parameters()])

    first = train_weights(3)
    assert torch.equal(first, train_weights(3)) and not torch.equal(first, train_weights(4))
