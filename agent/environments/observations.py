"""Inferring what an observation's axes and values mean.

Only a certain picture is resized or converted to grey. Any other observation keeps every value.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qcade.agent.environments.config import MAX_FRAME_SIDE, Kind, Layout
from qcade.common.errors import ConfigError

DEFAULT_FRAME_SIZE = 84
_MIN_PICTURE_SIDE = 32
# Below these sides, an array with two axes is a table, and one with more has no room for a kernel.
_MIN_PLANE_SIDE = 8
_MIN_GRID_SIDE = 3
# Values up to this are codes or counts, whatever bounds the space declares.
_MAX_CODE = 31
_USUAL_STACK = 4


class Part(NamedTuple):
    """A leaf of nested `Dict` and `Tuple` spaces."""

    keys: tuple[Any, ...]
    space: spaces.Space

    @property
    def name(self) -> str:
        return ".".join(map(str, self.keys))

    def select_value(self, observation: Any) -> Any:
        for key in self.keys:
            observation = observation[key]
        return observation


class ObservationFormat(NamedTuple):
    """The fields of `EnvConfig` that describe observations."""

    kind: Kind
    frame_shape: tuple[int, ...]
    layout: Layout = "image"
    channels_last: bool = False
    byte_valued: bool = False
    value_ranges: tuple[tuple[float, float], ...] = ()


def split_space(space: spaces.Space) -> tuple[list[Part], list[Part]]:
    """The parts that become numbers, and those that are omitted. Text is used only on its own."""
    parts = list(_iterate_parts((), space))
    flattenable = [part for part in parts if _is_flattenable(part.space)]
    used = [part for part in flattenable if not isinstance(part.space, spaces.Text)] or flattenable
    used_keys = {part.keys for part in used}
    return used, [part for part in parts if part.keys not in used_keys]


def get_array_space(parts: Sequence[Part]) -> spaces.Box | None:
    """The space of an observation that is one array with several axes."""
    space = parts[0].space
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.uint8)
    is_array = len(parts) == 1 and isinstance(space, spaces.Box) and len(space.shape) > 1
    return space if is_array else None  # type: ignore[return-value]


def needs_samples(parts: Sequence[Part]) -> bool:
    return any(_may_hold_bytes(part.space) for part in parts) or bool(get_array_space(parts))


def infer_format(
    parts: Sequence[Part], samples: Sequence[Any], is_frame_stack: bool, layout: str
) -> ObservationFormat:
    """`layout` is the user's `observation`. `samples` are observations from a few steps."""
    space = get_array_space(parts)
    if layout not in ("auto", "vector") and (space is None or len(space.shape) > 4):
        raise ConfigError(
            f"observation={layout} requires one array with 2 to 4 axes, but the observation is "
            f"{', '.join(str(part.space) for part in parts)}. Use observation=vector."
        )
    if space is not None and layout != "vector":
        values = np.array([parts[0].select_value(sample) for sample in samples], np.float32)
        if array_format := _infer_array_format(space, values, is_frame_stack, layout):
            return array_format
    ranges = tuple((0.0, _infer_vector_scale(part, samples)) for part in parts)
    return ObservationFormat(
        "vector",
        (sum(spaces.flatdim(part.space) for part in parts),),
        value_ranges=ranges if any(high != 1 for _, high in ranges) else (),
    )


def _infer_array_format(
    space: spaces.Box, values: np.ndarray, is_frame_stack: bool, layout: str
) -> ObservationFormat | None:
    """None where the array is better read as a vector."""
    shape, is_auto = space.shape, layout == "auto"
    is_stack = layout == "stack" or len(shape) == 4 or (is_auto and is_frame_stack)
    if layout == "stack" and len(shape) == 2:
        raise ConfigError(
            f"observation=stack requires 3 or 4 axes, but the shape is {shape}. A stack of vectors "
            "takes observation=vector."
        )
    if len(shape) > 4 or (is_stack and len(shape) == 2):
        return None
    if layout == "image" and (is_stack or not (len(shape) == 2 or {1, 3, 4} & {*shape[::2]})):
        raise ConfigError(
            f"observation=image requires 1, 3 or 4 colour channels, but the shape is {shape}. "
            "Use observation=channels or observation=stack."
        )
    # The axes of one frame, or of a stack of frames that have no channel axis.
    axes = shape[-3:]
    channels_last = len(axes) == 3 and axes[2] <= axes[0] and not (is_frame_stack and shape == axes)
    sides = axes[:2] if channels_last else axes[-2:]
    plane_count = int(np.prod(shape) // np.prod(sides))
    is_rgb = channels_last and axes[2] == 3 and not (is_stack and shape == axes)
    is_stack |= is_auto and not channels_last and plane_count == _USUAL_STACK

    picture_range = _infer_picture_range(space, values, is_rgb)
    # Enlarging a single plane loses nothing, so it may be smaller than a picture.
    is_small_plane = plane_count == 1 and max(sides) <= _MIN_PICTURE_SIDE and axes[2:] in [(), (1,)]
    is_picture = picture_range and (min(sides) >= _MIN_PICTURE_SIDE or is_small_plane)
    size = (DEFAULT_FRAME_SIZE,) * 2
    if layout == "image" or (
        is_auto and is_picture and not is_stack and (is_rgb or plane_count == 1)
    ):
        value_range = picture_range or _infer_value_range(space, values)
        return ObservationFormat("pixels", size, value_ranges=_omit_byte_range(value_range))
    array_layout: Layout = "stack" if is_stack else "channels"
    if is_picture and picture_range:
        frame_count = shape[0] if is_stack and is_rgb else plane_count
        ranges = _omit_byte_range(picture_range)
        frame_shape: tuple[int, ...] = (frame_count, *size)
        return ObservationFormat("pixels", frame_shape, array_layout, channels_last, True, ranges)
    if is_auto and min(sides) < (_MIN_PLANE_SIDE if len(shape) == 2 else _MIN_GRID_SIDE):
        return None
    if max(sides) > MAX_FRAME_SIDE:
        raise ConfigError(
            f"Observations of shape {shape} aren't certainly pictures, and a grid may have at most "
            f"{MAX_FRAME_SIDE} cells a side. Choose `observation=image` to resize them, or "
            "`observation=vector`."
        )
    is_integer = np.dtype(space.dtype).kind in "biu"
    byte_valued = bool(is_integer and space.low.min() >= 0 and space.high.max() <= 255)
    ranges = ((0.0, _infer_scale(values)),)
    frame_shape = (plane_count, *sides)
    return ObservationFormat("grid", frame_shape, array_layout, channels_last, byte_valued, ranges)


def _infer_picture_range(
    space: spaces.Box, values: np.ndarray, is_rgb: bool
) -> tuple[float, float] | None:
    """The values of black and white, if `values` are certainly 8-bit brightness levels."""
    low, high = float(space.low.min()), float(space.high.max())
    is_float = np.dtype(space.dtype).kind == "f"
    if (low, high) not in ([(0, 255), (0, 1), (-1, 1)] if is_float else [(0, 255)]):
        return None
    levels = (values - low) * (255 / (high - low))
    if 0 < levels.max() <= _MAX_CODE:
        return None
    if not is_float:
        return low, high
    is_quantised = np.allclose(levels, levels.round(), atol=1e-3) and len(np.unique(levels)) > 2
    return (low, high) if is_quantised or (is_rgb and low == 0) else None


def _infer_value_range(space: spaces.Box, values: np.ndarray) -> tuple[float, float]:
    low, high = (space.low, space.high) if space.is_bounded() else (values, values)
    return float(low.min()), max(float(high.max()), float(low.min()) + 1e-6)


def _omit_byte_range(value_range: tuple[float, float]) -> tuple[tuple[float, float], ...]:
    return () if value_range == (0, 255) else (value_range,)


def _infer_scale(values: Any) -> float:
    magnitude = float(np.abs(values).max())
    return magnitude if _MAX_CODE < magnitude < np.inf else 1.0


def _infer_vector_scale(part: Part, samples: Sequence[Any]) -> float:
    """Bytes would otherwise outweigh the other parts. Measurements keep their own units."""
    if isinstance(part.space, spaces.Text):
        return float(len(part.space.character_set))
    if not _may_hold_bytes(part.space):
        return 1.0
    return _infer_scale([np.asarray(part.select_value(sample), np.float32) for sample in samples])


def _may_hold_bytes(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) > 1 and space.high.max() == 255


def _iterate_parts(keys: tuple[Any, ...], space: spaces.Space) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from _iterate_parts((*keys, key), child)
    else:
        yield Part(keys, space)


def _is_flattenable(space: spaces.Space) -> bool:
    with suppress(NotImplementedError, ValueError):  # A custom space, or one of varying size.
        return spaces.flatdim(space) > 0
    return False
