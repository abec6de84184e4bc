"""A network's layers, written out so that a model file outlives changes to the recipes."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from qcade.agent.environments.config import EnvConfig
from qcade.agent.recipes.recipe import HeadKind, LayerNorm, Recipe
from qcade.common.constraints import Fraction, PositiveFloat
from qcade.common.errors import ConfigError

Units = Annotated[int, Meta(ge=1, le=65_536)]


class Convolution(msgspec.Struct, frozen=True, omit_defaults=True):
    """A convolution, an optional 2×2 max-pool, any residual blocks, and a ReLU."""

    channels: Units
    kernel: Units
    stride: Units
    padding: Annotated[int, Meta(ge=0, le=16)] = 0
    pool: bool = False
    residual_blocks: Annotated[int, Meta(ge=0, le=16)] = 0

    def compute_output_size(self, input_size: int) -> int:
        size = max((input_size + 2 * self.padding - self.kernel) // self.stride + 1, 0)
        return size // 2 if self.pool else size

    def compute_min_input_size(self, output_size: int) -> int:
        size = 2 * output_size if self.pool else output_size
        return max((size - 1) * self.stride + self.kernel - 2 * self.padding, 1)


class Bonus(msgspec.Struct, frozen=True):
    """Munchausen's α and τ. The head's values include its bonus, which is not reward."""

    scale: Fraction
    temperature: PositiveFloat


class Architecture(msgspec.Struct, frozen=True, kw_only=True):
    input_gain: PositiveFloat = 1.0
    convolutions: Annotated[tuple[Convolution, ...], Meta(max_length=16)] = ()
    residual_stages: Annotated[tuple[Units, ...], Meta(max_length=16)] = ()
    dense: Annotated[tuple[Units, ...], Meta(min_length=1, max_length=16)]
    he_init: bool = False
    layer_norm: LayerNorm = "none"
    spectral_norm: bool = False
    dueling: bool = False
    noisy: bool = False
    head: HeadKind = "scalar"
    atoms: Annotated[int, Meta(ge=1, le=1024)] = 1
    value_min: float = 0.0
    value_max: float = 0.0
    bonus: Bonus | None = None
    scales_values: bool = False
    """Whether the head's outputs are multiplied by the tensor `value_scale`."""
    custom_torso: str = ""
    """The `module:name` of the function that builds the torso, in place of the layers above."""


_CONVOLUTIONS = {
    "small": (Convolution(16, 6, 3), Convolution(32, 3, 2), Convolution(32, 3, 1)),
    "pooled": (
        Convolution(16, 4, 2, padding=1, pool=True),
        Convolution(32, 3, 1, padding=1, pool=True),
        Convolution(32, 3, 1),
    ),
    "nature": (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)),
    "resnet": (
        Convolution(32, 4, 2, padding=1, pool=True),
        Convolution(64, 3, 1, padding=1, pool=True, residual_blocks=1),
        Convolution(64, 3, 1, padding=1, pool=True, residual_blocks=1),
    ),
}
_IMPALA_STAGES = (16, 32, 32)
# After the mean frame is subtracted, few pixels are non-zero, so they are amplified.
_CENTRED_GAIN = 1 / 16
_MAX_GRID_FEATURE_SIDE = 10


def design_network(recipe: Recipe, env_config: EnvConfig | None = None) -> Architecture:
    """Only a grid needs `env_config`, as its size and values are not the recipe's."""
    layers: tuple[Convolution, ...] = _CONVOLUTIONS.get(recipe.torso, ())
    input_gain = 1.0 if recipe.torso == "mlp" else _CENTRED_GAIN if recipe.centre_input else 1 / 255
    if env_config and env_config.kind == "grid":
        layers = _design_grid_layers(max(env_config.frame_shape[1:]))
        input_gain = 1 / env_config.value_ranges[0][1]
    convolutions = tuple(replace(layer, channels=layer.channels * recipe.width) for layer in layers)
    min_frame_size = 1
    for layer in reversed(convolutions):
        min_frame_size = layer.compute_min_input_size(min_frame_size)
    if recipe.torso != "grid" and recipe.frame_size < min_frame_size:
        raise ConfigError(f"torso={recipe.torso} needs a frame_size of at least {min_frame_size}.")
    mlp = recipe.torso == "mlp"
    stages = _IMPALA_STAGES if recipe.torso == "impala" else ()
    bonus = Bonus(recipe.munchausen_scale, recipe.munchausen_temperature)
    return Architecture(
        input_gain=input_gain,
        convolutions=convolutions,
        residual_stages=tuple(channels * recipe.width for channels in stages),
        dense=(recipe.hidden,) * (2 if mlp else 1),
        he_init=recipe.he_init,
        layer_norm=recipe.layer_norm,
        spectral_norm=recipe.spectral_norm,
        dueling=recipe.dueling,
        noisy=recipe.noisy,
        head=recipe.head,
        atoms=1 if recipe.head == "scalar" else recipe.atoms,
        value_min=recipe.value_min,
        value_max=recipe.value_max,
        bonus=bonus if recipe.munchausen else None,
        scales_values=recipe.scale_rewards,
    )


def _design_grid_layers(side: int) -> tuple[Convolution, ...]:
    """Padded 3×3 kernels, which cover every cell, halving the map until it is small."""
    layers: list[Convolution] = []
    while not layers or side > _MAX_GRID_FEATURE_SIDE:
        stride = 2 if side > _MAX_GRID_FEATURE_SIDE else 1
        layers.append(Convolution(32 if layers else 16, 3, stride, padding=1))
        side = layers[-1].compute_output_size(side)
    return tuple(layers)
