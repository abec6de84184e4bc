import pytest
import torch
from toys import Catch, make_trainer

from qcade.agent.learning.optimizers import Muon, NatureRMSProp, orthogonalise
from qcade.agent.recipes.recipe import Recipe


def test_rmsprop_step():
    weight = torch.zeros(1)
    weight.grad = torch.tensor([2.0])
    NatureRMSProp([weight], lr=1.0, eps=0.06).step()
    # The mean is 0.1 and the mean square 0.2, so the divisor is √(0.2 − 0.01 + 0.06).
    assert weight.item() == pytest.approx(-2 / 0.5)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalise_matches_svd(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    matrices, expected = torch.stack([matrix, 100 * matrix.flip(0)]), left * values @ right
    expected = torch.stack([expected, expected.flip(0)])
    torch.testing.assert_close(orthogonalise(matrices), expected, atol=1e-4, rtol=0)


def test_muon_kernel_step():
    weight = torch.zeros(4, 3, 2, 2).to(memory_format=torch.channels_last)
    optimizer = Muon([weight], 0.5, torch.float32)
    weight.grad = torch.zeros_like(weight)
    optimizer.step()
    weight.grad = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    optimizer.step()
    expected = -0.5 * orthogonalise(weight.grad.flatten(1)[None])[0]
    torch.testing.assert_close(weight.flatten(1), expected, atol=1e-4, rtol=0)


def test_muon_block_rows():
    weight = torch.zeros(64, 300)
    weight.grad = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    Muon([weight], 1.0, torch.float32).step()
    for half, gradient in zip(weight.chunk(2), weight.grad.chunk(2), strict=True):
        torch.testing.assert_close(half, -orthogonalise(gradient[None])[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("torso", ["small", "pooled", "nature", "resnet", "impala"])
def test_muon_takes_every_kernel(torso):
    recipe = Recipe(optimizer="muon", torso=torso, noisy=True, hidden=8, replay_size=10)
    learner = make_trainer(Catch, recipe, 1).learner
    owned = [optimizer.param_groups[0]["params"] for optimizer in learner.optimizers]
    assert sorted(map(id, owned[0] + owned[1])) == sorted(map(id, learner.network.parameters()))
    assert all(weight.ndim < 4 for weight in owned[0])


def test_muon_weight_decay():
    weight = torch.ones(2, 2)
    weight.grad = torch.zeros(2, 2)
    Muon([weight], 0.5, torch.float32, weight_decay=0.2).step()
    torch.testing.assert_close(weight, torch.full((2, 2), 0.9))
