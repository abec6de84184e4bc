"""Replay and rollouts against transitions rebuilt naively from the environments' own logs."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Counting, sample_batch

from qcade.agent.buffers.replay import PrioritizedReplayBuffer, ReplayBuffer
from qcade.agent.buffers.rollout import RolloutBuffer
from qcade.agent.environments.config import EnvConfig
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.recipes.recipe import Recipe

quick = settings(max_examples=24, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**16)
end_probabilities = st.sampled_from([0.0, 0.1, 0.4])


def build_recipes(**strategies):
    return st.builds(
        Recipe,
        envs=st.integers(1, 3),
        stack=st.integers(1, 4),
        gamma=st.just(0.9),
        clip_rewards=st.booleans(),
        life_ends_return=st.booleans(),
        **strategies,
    )


class Logged(NamedTuple):
    """A transition, with the rest of its episode as far as it has been played."""

    row: int
    stacks: list
    moves: list


def get_value(stack):
    return float(stack[-1, 0, 1]) / 10


def fill_buffer(buffer_class, recipe, end_probability, seed, steps):
    """After every step, the buffer and all transitions so far, keyed by their first stack."""
    envs = [Counting(number, end_probability) for number in range(recipe.envs)]
    shape = {"frame_shape": (2, 2), "stack": recipe.stack}
    frames = EnvConfig(game="factory:Counting", kind="pixels", action_names=("",) * 3, **shape)
    vector_env = EnvFactory(frames, iter(envs).__next__).make_vector_env(recipe.envs)
    generator = np.random.default_rng(seed)
    buffer = buffer_class(frames, recipe, torch.device("cpu"), generator)
    step = vector_env.reset(range(seed, seed + recipe.envs))
    for _ in range(steps):
        actions = generator.integers(3, size=recipe.envs)
        values = np.float32([get_value(stack) for stack in step.observations])
        buffer.add(torch.from_numpy(step.observations[:, -1]), step, actions, values)
        if buffer.is_ready:
            yield buffer, dict(pair for env in envs for pair in list_transitions(env, recipe.stack))
        vector_env.step_async(actions)
        step = vector_env.step_wait()


def list_transitions(env, depth):
    row = 0
    for frames, moves in env.log:
        padded = np.array([np.zeros((2, 2), np.uint8)] * (depth - 1) + frames)
        stacks = [padded[start : start + depth] for start in range(len(frames))]
        for index in range(len(moves)):
            yield stacks[index].tobytes(), Logged(row + index, stacks[index:], moves[index:])
        row += len(frames)


def compute_reward_and_discount(move, recipe):
    stops = move.terminated or (move.lost_life and recipe.life_ends_return)
    return np.sign(move.reward) if recipe.clip_rewards else move.reward, recipe.gamma * (not stops)


def index_valid_entries(batch):
    """The batch's valid entries, by their first stack."""
    valid_indices = batch.weights.nonzero().flatten().tolist()
    return {batch.observations[index].numpy().tobytes(): index for index in valid_indices}


@quick
@given(
    build_recipes(
        n_step=st.integers(1, 4),
        replay_size=st.integers(24, 30),
        priority_exponent=st.sampled_from([0.0, 0.5]),
        batch_size=st.just(1024),
    ),
    end_probabilities,
    seeds,
)
def test_replay_samples_match_logged_transitions(recipe, end_probability, seed):
    buffer_class = PrioritizedReplayBuffer if recipe.priority_exponent else ReplayBuffer
    for replay, logged in fill_buffer(
        buffer_class, recipe, end_probability, seed, steps=75 // recipe.envs
    ):
        batch = sample_batch(replay)
        replay.update_priorities(batch.indices, torch.ones(recipe.batch_size))
        sampled = index_valid_entries(batch)
        oldest = replay.storage.row_count - 1 - recipe.replay_size // recipe.envs
        assert {key for key in logged if logged[key].row >= oldest} <= set(sampled) <= set(logged)
        for key, index in sampled.items():
            _, stacks, moves = logged[key]
            total, total_discount = 0.0, 1.0
            for move in moves[: recipe.n_step]:
                reward, discount = compute_reward_and_discount(move, recipe)
                total, total_discount = total + total_discount * reward, total_discount * discount
            step_count = min(recipe.n_step, len(moves))
            assert batch.actions[index] == moves[0].action
            assert batch.rewards[index].item() == pytest.approx(total, abs=1e-5)
            assert batch.discounts[index].item() == pytest.approx(total_discount)
            assert np.array_equal(batch.next_observations[index], stacks[step_count])
            if step_count < len(moves):
                assert batch.next_actions[index] == moves[step_count].action


def compute_lambda_return(stacks, moves, recipe):
    reward, discount = compute_reward_and_discount(moves[0], recipe)
    next_value = get_value(stacks[1])
    if moves[1:]:
        next_value += recipe.trace_lambda * (
            compute_lambda_return(stacks[1:], moves[1:], recipe) - next_value
        )
    return reward + discount * next_value


@quick
@given(
    build_recipes(
        memory=st.just("rollout"),
        rollout_steps=st.integers(1, 6),
        trace_lambda=st.sampled_from([0.0, 0.65, 1.0]),
    ),
    end_probabilities,
    seeds,
)
def test_rollout_samples_each_transition_once_per_epoch(recipe, end_probability, seed):
    used = set()
    for rollout, logged in fill_buffer(RolloutBuffer, recipe, end_probability, seed, steps=25):
        for _ in range(2):
            keys = []
            for _ in range(recipe.envs * recipe.rollout_steps):
                batch = sample_batch(rollout)
                for key in index_valid_entries(batch):
                    _, stacks, moves = logged[key]
                    assert batch.actions.item() == moves[0].action
                    expected = compute_lambda_return(stacks, moves, recipe)
                    assert batch.rewards.item() == pytest.approx(expected, abs=1e-4)
                    keys.append(key)
            assert sorted(keys) == sorted(set(logged) - used)
        used = set(logged)
    assert used


def test_prioritized_frequencies_and_weights():
    recipe = Recipe(priority_exponent=0.5, importance_start=0.5, batch_size=20_000, replay_size=9)
    *_, (replay, _) = fill_buffer(
        PrioritizedReplayBuffer, recipe, end_probability=0.0, seed=0, steps=4
    )
    batch = sample_batch(replay)
    numbers = batch.observations[:, -1, 0, 1]
    replay.update_priorities(batch.indices, torch.tensor([0.0, 1.0, 4.0, 25.0])[numbers.long()])
    for progress, exponent in ((0.0, 0.5), (1.0, 1.0)):
        batch = sample_batch(replay, progress)
        for number, priority in ((1, 1), (2, 2), (3, 5)):
            mask = batch.observations[:, -1, 0, 1] == number
            assert mask.float().mean().item() == pytest.approx(priority / 8, abs=0.015)
            assert batch.weights[mask].unique().item() == pytest.approx(priority**-exponent)


@pytest.mark.parametrize("exponent", [1.0, 3.0])
def test_recency_frequencies(exponent):
    recipe = Recipe(recency_exponent=exponent, envs=16, batch_size=20_000, replay_size=400)
    *_, (replay, _) = fill_buffer(ReplayBuffer, recipe, end_probability=0.0, seed=0, steps=9)
    ages = 8 - sample_batch(replay).observations[:, -1, 0, 1].numpy()
    expected = np.diff(np.linspace(0, 1, 9) ** (1 / exponent))
    np.testing.assert_allclose(np.bincount(ages) / len(ages), expected, atol=0.015)
