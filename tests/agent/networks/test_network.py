import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from qcade.agent.devices.transfer import to_channels_last
from qcade.agent.environments.config import EnvConfig
from qcade.agent.networks.architecture import design_network
from qcade.agent.networks.layers import ChannelNorm, NoisyLinear, ResidualBlock
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe
from qcade.common.errors import QcadeError


def build_network(seed=0, **settings):
    recipe = Recipe(**settings)
    shape = {"frame_shape": (recipe.frame_size,) * 2, "stack": recipe.stack}
    frames = EnvConfig(game="toy", kind="pixels", action_names=tuple("abcdef"), **shape)
    return QNetwork(design_network(recipe), frames, seed)


def make_frames(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))


def test_nature_parameter_count():
    convolutions = 32 * (4 * 64 + 1) + 64 * (32 * 16 + 1) + 64 * (64 * 9 + 1)
    dense = 512 * (3136 + 1) + 6 * (512 + 1)
    assert sum(weight.numel() for weight in build_network().parameters()) == convolutions + dense


@pytest.mark.parametrize(
    ("torso", "head"),
    list(
        itertools.product(
            ["small", "pooled", "nature", "resnet", "impala"], ["scalar", "categorical", "quantile"]
        )
    ),
)
def test_torso_and_head_shapes_and_gradients(torso, head):
    parts = {"dueling": True, "noisy": True, "layer_norm": "all", "hidden": 32}
    network = build_network(torso=torso, head=head, frame_size=45, stack=3, **parts)
    network.sample_noise(np.random.default_rng(0))
    observations = make_frames(5, 3, 45, 45)
    q_values = network.q_values(observations)
    assert q_values.shape == (5, 6)
    torch.testing.assert_close(network.q_values(observations[2:3]), q_values[2:3])
    q_values[:, 0].sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())


def test_he_init_variance():
    dense = build_network(he_init=True).torso[-2]
    assert dense.weight.var().item() == pytest.approx(2 / 3136, rel=0.02)
    assert not dense.bias.any()


def test_min_frame_size_error():
    assert build_network(frame_size=36).q_values(make_frames(1, 4, 36, 36)).shape == (1, 6)
    with pytest.raises(QcadeError, match="at least 36"):
        build_network(frame_size=35)


def test_seed_determines_initial_weights():
    state = torch.get_rng_state()
    first, again, other = (build_network(seed, hidden=8).head.actions.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_bf16_q_values_match_fp32():
    network, observations = build_network(frame_size=36), make_frames(3, 4, 36, 36)
    exact = network.q_values(observations)
    network.bf16 = True
    torch.testing.assert_close(network.q_values(observations), exact, atol=2e-3, rtol=0)


def test_noisy_linear_matches_noisy_matrix():
    layer, inputs = NoisyLinear(4, 3), torch.arange(8.0).view(2, 4)
    assert torch.equal(layer(inputs), F.linear(inputs, layer.weight, layer.bias))
    layer.sample_noise(np.random.default_rng(0))
    normal = torch.from_numpy(np.random.default_rng(0).standard_normal(7, np.float32))
    before, after = (normal.sign() * normal.abs().sqrt()).split([4, 3])
    # The spread starts at 0.5 / √4.
    weight, bias = layer.weight + 0.25 * after.outer(before), layer.bias + 0.25 * after
    torch.testing.assert_close(layer(inputs), F.linear(inputs, weight, bias))


def test_spectral_norm():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        block = ResidualBlock(4, spectral_norm=True)
    for convolution in block.convolutions:
        convolution.parametrizations.weight.original.data *= 50
        norm = torch.linalg.matrix_norm(convolution.weight.flatten(1), 2)
        assert norm.item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("shape", [(3, 4, 5, 7), (1, 4, 1, 1), (3, 2, 5, 7), (3, 4)])
def test_to_channels_last_preserves_values(shape):
    assert torch.equal(to_channels_last(make_frames(*shape)), make_frames(*shape))


def test_he_init_reaches_residual_blocks():
    network = build_network(torso="impala", he_init=True, frame_size=16, hidden=8)
    convolutions = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert len(convolutions) == 15
    for layer in convolutions:
        assert layer.weight.var().item() == pytest.approx(2 / layer.weight[0].numel(), rel=0.25)


def test_channel_norm_bf16_gradients_match_fp32():
    generator = torch.Generator().manual_seed(0)
    inputs, upstream = torch.rand(2, 64, 32, 20, 20, generator=generator).bfloat16()
    gradients = []
    for bf16 in (False, True):
        layer = ChannelNorm(32)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            outputs = layer(inputs if bf16 else inputs.float())
        outputs.backward(upstream.to(outputs.dtype))
        gradients.append(torch.cat([layer.weight.grad, layer.bias.grad]))
    torch.testing.assert_close(gradients[1], gradients[0], rtol=0.03, atol=0.01)
