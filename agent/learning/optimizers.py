"""Optimizers, and the assignment of weights to them."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from qcade.agent.devices.graphs import run_on_parallel_streams
from qcade.agent.networks.layers import get_weight_parameter
from qcade.agent.networks.network import QNetwork
from qcade.agent.recipes.recipe import Recipe

# Muon orthogonalises this many units at a time, as a block costs the square of its rows.
_BLOCK_ROWS = 32


class NatureRMSProp(Optimizer):
    """Mnih et al. 2015. Unlike PyTorch's, it adds ε under the square root."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, eps: float) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
            mean = state["mean"].lerp_(weight.grad, 0.05)
            square = state["square"].lerp_(weight.grad.square(), 0.05)
            variance = square.addcmul(mean, mean, value=-1).clamp_(min=0)
            weight.addcmul_(weight.grad, variance.add_(group["eps"]).rsqrt_().mul_(-group["lr"]))


class Muon(Optimizer):
    """Jordan et al. 2024: momentum, made nearly orthogonal before each step.

    PyTorch's takes no convolutions and always works in bf16, which many CPUs are slow at.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, dtype: torch.dtype, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, {"lr": lr})
        self._dtype, self._weight_decay = dtype, weight_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        weights = group["params"]
        run_on_parallel_streams(
            [partial(self._update_weight, weight, group["lr"]) for weight in weights],
            weights[0].device,
        )

    def _update_weight(self, weight: Tensor, learning_rate: Tensor | float) -> None:
        if weight.grad is None:
            return
        # A view of a convolution's kernel as a matrix, in either memory format.
        axis = -1 if weight.movedim(1, -1).is_contiguous() else 1
        matrix = weight.movedim(1, axis).view(len(weight), -1)
        gradient = weight.grad.movedim(1, axis).reshape(matrix.shape)
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        momentum = state["momentum"].lerp_(gradient, 0.1)
        block_rows = len(matrix) if len(matrix) % _BLOCK_ROWS else _BLOCK_ROWS
        blocks = momentum.to(self._dtype).unflatten(0, (-1, block_rows))
        direction = orthogonalise(blocks).flatten(0, 1).float()
        matrix.sub_(direction.add_(matrix, alpha=self._weight_decay).mul_(learning_rate))


def orthogonalise(matrices: Tensor) -> Tensor:
    """Three Newton–Schulz steps on each of [B, M, N], which move its singular values towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    # The steps run on the small Gram matrix, so the wide one is multiplied only twice.
    gram = matrices.bmm(matrices.mT)
    trace = gram.diagonal(dim1=1, dim2=2).sum(1, dtype=torch.float32)
    scale = (trace + 1e-20).rsqrt().to(gram.dtype)[:, None, None]
    gram = gram * scale.square()
    product = None
    for remaining in (2, 1, 0):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal(dim1=1, dim2=2).add_(3.4445)
        product = factor * scale if product is None else factor.bmm(product)
        if remaining:
            gram = factor.bmm(gram).bmm(factor)
    assert product is not None
    return product.bmm(matrices)


def list_layer_weights(modules: Iterable[nn.Module]) -> list[Tensor]:
    """The trainable matrices and kernels, which are Muon's."""
    layers = [module for module in modules if isinstance(module, nn.Conv2d | nn.Linear)]
    weights = [get_weight_parameter(layer) for layer in layers]
    return [weight for weight in weights if weight.requires_grad]


def build_optimizers(network: QNetwork, recipe: Recipe) -> list[Optimizer]:
    weights = list(network.parameters())
    learning_rate, epsilon = recipe.learning_rate, recipe.optimizer_epsilon
    match recipe.optimizer:
        case "sgd":
            return [torch.optim.SGD(weights, learning_rate, fused=True)]
        case "rmsprop":
            return [NatureRMSProp(weights, learning_rate, epsilon)]
        case "radam":
            return [torch.optim.RAdam(weights, learning_rate, eps=epsilon, foreach=True)]
        case "adam":
            return [torch.optim.Adam(weights, learning_rate, eps=epsilon, fused=True)]
        case "muon":
            muon_weights = dict.fromkeys(list_layer_weights(network.torso.modules()))
            adam_weights = [weight for weight in weights if weight not in muon_weights]
            dtype = torch.bfloat16 if network.bf16 else torch.float32
            adam = torch.optim.Adam(adam_weights, learning_rate, eps=epsilon, fused=True)
            if not muon_weights:
                return [adam]
            return [adam, Muon(muon_weights, recipe.muon_rate, dtype, recipe.muon_decay)]
