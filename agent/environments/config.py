"""The one value from which training, evaluation and the viewer build their environments."""

import math
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from ale_py import Action
from msgspec import Meta

from qcade.common.constraints import Fraction, PositiveInt, StackSize

ATARI_FRAME_SKIP = 4
ATARI_FRAME_RATE = 60
# 30 minutes of Atari, the standard cap. It also truncates environments with no time limit.
FRAME_CAP = 108_000
MAX_FRAME_CAP = 2**31 - 1
MAX_ACTIONS = 4096
MAX_FRAME_SIDE = 256
FULL_ACTION_NAMES = tuple(Action.__members__)[:18]

Kind = Literal["atari", "pixels", "grid", "vector", "external"]
Layout = Literal["image", "stack", "channels"]
Preprocessing = Literal["ale", "stable-baselines3", "cleanrl", "cleanrl-opencv"]
OBSERVATION_CHOICES = ("auto", "image", "stack", "channels", "vector")


class EnvConfig(msgspec.Struct, frozen=True, kw_only=True):
    game: str
    """A ROM's name, a Gymnasium id, or `factory:` and the name of a Python function."""
    kind: Kind
    """`pixels` are resized bytes. A `grid` and a `vector` keep every value. An `external`
    environment belongs to another library's Q-function, and is never saved."""
    action_names: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_ACTIONS)]
    frame_shape: Annotated[tuple[PositiveInt, ...], Meta(min_length=1, max_length=3)]
    """One step's data: [length], [height, width] for an image, or [planes, height, width]."""
    stack: StackSize = 1
    sticky: Fraction = 0.0
    noop_max: Annotated[int, Meta(ge=0, le=1000)] = 0
    frame_cap: Annotated[int, Meta(ge=1, le=MAX_FRAME_CAP)] = FRAME_CAP
    preprocessing: Preprocessing = "ale"

    # The remaining fields describe a user's environment. The defaults are version 1's behaviour.
    layout: Layout = "image"
    channels_last: bool = False
    byte_valued: bool = False
    value_ranges: tuple[tuple[float, float], ...] = ()
    """For each part of the observation, the raw values that the network sees as 0 and 1."""
    omitted_parts: tuple[str, ...] = ()
    env_class: str = ""
    rom: str = ""
    """The Atari game that the environment wraps, if any."""
    frame_skip: PositiveInt = 1
    env_args: dict[str, Any] = {}
    wrapper: str = ""
    """The `module:name` of the user's wrapper."""
    external_dtype: str = ""

    def __post_init__(self) -> None:
        if self.kind == "external" and self.external_dtype:
            return
        if self.kind == "external" or self.external_dtype:
            raise ValueError("an external environment needs kind and external_dtype")
        axis_count = 1 if self.kind == "vector" else 2 if self.layout == "image" else 3
        if len(self.frame_shape) != axis_count:
            raise ValueError(
                f"{self.frame_shape} is not a valid frame_shape for {self.kind} observations"
            )
        if self.kind != "vector" and max(self.frame_shape[-2:]) > MAX_FRAME_SIDE:
            raise ValueError(f"frames of {self.frame_shape} pixels are too large")
        if any(low >= high for low, high in self.value_ranges):
            raise ValueError(f"value_ranges {self.value_ranges} must be increasing")

    @property
    def frames_per_step(self) -> int:
        return ATARI_FRAME_SKIP if self.kind == "atari" else self.frame_skip

    @property
    def rom_name(self) -> str:
        """The Atari game, whether built in or wrapped, or an empty string."""
        return self.game if self.kind == "atari" else self.rom

    @property
    def has_pictures(self) -> bool:
        is_external_picture = self.external_dtype == "uint8" and len(self.frame_shape) == 3
        return self.kind in ("atari", "pixels") or is_external_picture

    @property
    def changes_rules(self) -> bool:
        """Whether published scores don't apply, because of another mode or difficulty."""
        return any(self.env_args.get(key) for key in ("mode", "difficulty"))

    @property
    def observation_shape(self) -> tuple[int, ...]:
        if self.kind in ("vector", "external"):
            return self.frame_shape
        return (self.stack * math.prod(self.frame_shape[:-2]), *self.frame_shape[-2:])

    @property
    def observation_dtype(self) -> np.dtype:
        if self.external_dtype:
            return np.dtype(self.external_dtype)
        return np.dtype(np.uint8 if self.has_pictures or self.byte_valued else np.float32)

    @property
    def title(self) -> str:
        if self.kind == "atari":
            return self.game.replace("_", " ").title()
        return self.game.rpartition(":")[2]

    @property
    def observation_choice(self) -> str:
        """The value of the `observation` parameter that selects this reading."""
        return "vector" if self.kind == "vector" else self.layout

    def describe_variant(self) -> list[str]:
        """The arguments and the wrapper, as KEY=VALUE."""
        arguments = [f"{key}={value}" for key, value in self.env_args.items()]
        return arguments + [f"wrapper={self.wrapper}"] * bool(self.wrapper)

    def describe_observation(self) -> str:
        """How a user's observations are read."""
        count, sides = self.frame_shape[0], "×".join(map(str, self.frame_shape[-2:]))
        treatment = f"resized to {sides}" if self.has_pictures else f"of {sides}, kept exactly"
        text = {
            "vector": f"a vector of {count:,} number{'s' * (count > 1)}",
            "image": f"a picture, made grey and {treatment}",
            "stack": f"the environment's own frame stack, in {count} planes {treatment}",
            "channels": f"{count} channel{'s' * (count > 1)} {treatment}",
        }[self.observation_choice]
        if self.stack > 1:
            text += f", over the last {self.stack} steps"
        if self.omitted_parts:
            text += f", leaving out {', '.join(self.omitted_parts)} (not numbers)"
        return text
