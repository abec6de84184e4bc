import numpy as np
import pytest
import torch
from toys import Catch, make_trainer, spend_budget

from qcade.agent.buffers.storage import RingStorage, compute_transition_bytes
from qcade.agent.buffers.sum_tree import SumTree
from qcade.agent.environments.factory import find_env_factory
from qcade.agent.recipes.recipe import Recipe

CPU = torch.device("cpu")


def test_storage_bytes_per_entry():
    config = find_env_factory("pong").env_config
    storage = RingStorage(config, Recipe(envs=2), 50, CPU)
    entry_bytes = sum(column.nbytes for column in storage.columns.values()) / storage.capacity
    assert 84 * 84 < entry_bytes <= compute_transition_bytes(config) < 7100


def test_mean_frame_ignores_unwritten_rows():
    trainer = make_trainer(Catch, Recipe(frame_size=40, replay_size=1000), frames=20)
    storage = trainer.buffer.storage
    storage.frames.fill_(200)
    spend_budget(trainer)
    assert torch.equal(
        storage.compute_mean_frame()[-1],
        storage.frames[: storage.row_count].float().mean(0).round(),
    )


def count_frequencies(sum_tree):
    uniform = torch.from_numpy(np.random.default_rng(0).random((2, 20_000), np.float32))
    indices, counts = sum_tree.sample_indices(uniform).unique(return_counts=True)
    return dict(zip(indices.tolist(), (counts / 20_000).tolist(), strict=True))


def make_sum_tree(exponent):
    """Three valid entries, over two blocks, with errors of 1, 9 and 16."""
    sum_tree = SumTree(700, exponent, CPU)
    sum_tree.add_priorities(torch.tensor([3, 255, 699]), torch.tensor(True))
    sum_tree.update_priorities(torch.tensor([3, 255, 699, 4]), torch.tensor([1.0, 9.0, 16.0, 4.0]))
    return sum_tree


@pytest.mark.parametrize(
    ("exponent", "weights"), [(0, (1, 1, 1)), (0.5, (1, 3, 4)), (1, (1, 9, 16))]
)
def test_sum_tree_frequencies(exponent, weights):
    expected = dict(zip((3, 255, 699), np.divide(weights, sum(weights)), strict=True))
    assert count_frequencies(make_sum_tree(exponent)) == pytest.approx(expected, abs=0.015)


def test_sum_tree_adds_max_priority():
    sum_tree = make_sum_tree(0.5)
    sum_tree.update_priorities(torch.tensor([699]), torch.tensor([0.0]))
    sum_tree.add_priorities(torch.tensor([255, 256]), torch.tensor([False, True]))
    assert sum_tree.priorities[[255, 256]].tolist() == [0, 4]
    assert sum_tree.priorities[699] > 0


def test_sum_tree_extreme_samples_are_valid():
    highest = np.nextafter(np.float32(1), np.float32(0))
    uniform = torch.tensor([[0, 0, highest, highest], [0, highest, 0, highest]])
    assert set(make_sum_tree(1).sample_indices(uniform).tolist()) == {3, 255, 699}
