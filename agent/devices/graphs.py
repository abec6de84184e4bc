"""Replaying a function's kernels as one CUDA graph, which removes their launch overhead."""

import gc
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from qcade.agent.devices.transfer import PackedUpload, copy_into, to_device, uses_graphs

# Optimizers allocate their state, and cuDNN its workspaces, during these calls.
_WARMUP_CALLS = 3
_inside_graph_function = ContextVar("inside_graph_function", default=False)

Result = TypeVar("Result")


class CudaGraphFunction(Generic[Result]):
    """Calls `function` with its arguments as tensors on `device`: on CUDA, as a graph.

    A graph replays kernels and runs no Python. So shapes must be fixed, nothing may be read on
    the host, and every varying value must be an argument or a tensor that is updated in place.
    Each call overwrites the previous result. A nested call becomes part of the outer graph.
    The user's code may break these rules, so it is called with `capture=False`.
    """

    def __init__(
        self, function: Callable[..., Result], device: torch.device, capture: bool = True
    ) -> None:
        self._function = function
        self._device = device
        self._uses_graphs = capture and uses_graphs(device)
        self._graph: _Graph | None = None

    def __call__(self, *arguments: Any) -> Result:
        if not self._uses_graphs or _inside_graph_function.get():
            return self._function(*map(self._convert_argument, arguments))
        token = _inside_graph_function.set(True)
        try:
            with torch.cuda.device(self._device):
                self._graph = self._graph or _Graph(arguments, self._device)
                return self._graph.run(self._function, arguments)
        finally:
            _inside_graph_function.reset(token)

    def _convert_argument(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return to_device(torch.from_numpy(argument), self._device)
        if self._device.type == "cpu":
            return argument
        return tree_map_only(Tensor, partial(to_device, device=self._device), argument)


class _Graph:
    def __init__(self, arguments: tuple[Any, ...], device: torch.device) -> None:
        leaves, structure = tree_flatten(arguments)
        self._upload = PackedUpload(_filter_arrays(arguments), device)
        uploaded = iter(self._upload.tensors)
        self._static_leaves = [
            next(uploaded) if isinstance(leaf, np.ndarray) else leaf
            for leaf in tree_map_only(Tensor, partial(torch.empty_like, device=device), leaves)
        ]
        self._static_arguments = tree_unflatten(self._static_leaves, structure)
        self._has_tensor_arguments = any(isinstance(leaf, Tensor) for leaf in leaves)
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._call_count = 0

    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._upload.copy_arrays(_filter_arrays(arguments))
        if self._has_tensor_arguments:
            for static, leaf in zip(self._static_leaves, tree_leaves(arguments), strict=True):
                if isinstance(leaf, Tensor):
                    copy_into(static, leaf)
        self._call_count += 1
        if self._call_count <= _WARMUP_CALLS:
            return self._run_eagerly(function)
        if self._call_count == _WARMUP_CALLS + 1:
            self._capture_graph(function)
        self._graph.replay()
        return self._result

    def _run_eagerly(self, function: Callable[..., Any]) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = function(*self._static_arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _capture_graph(self, function: Callable[..., Any]) -> None:
        gc.freeze()  # Collecting an earlier run's graph during capture would invalidate this one.
        try:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = function(*self._static_arguments)
        finally:
            gc.unfreeze()


def _filter_arrays(arguments: tuple[Any, ...]) -> list[np.ndarray]:
    return [argument for argument in arguments if isinstance(argument, np.ndarray)]


def run_on_parallel_streams(
    functions: Sequence[Callable[[], Result]], device: torch.device
) -> list[Result]:
    """Call functions that write to no common tensor. In a graph, they become parallel branches."""
    if device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
        return [function() for function in functions]
    main_stream = torch.cuda.current_stream()
    side_streams = [torch.cuda.Stream() for _ in functions[1:]]
    for stream in side_streams:
        stream.wait_stream(main_stream)
    results = []
    for function, stream in zip(functions, [main_stream, *side_streams], strict=True):
        with torch.cuda.stream(stream):
            results.append(function())
    for stream in side_streams:
        main_stream.wait_stream(stream)
    return results


def make_capturable(optimizers: Sequence[Optimizer], device: torch.device) -> None:
    """A graph would freeze a learning rate or step count that is stored as a Python number."""
    for optimizer in optimizers:
        (group,) = optimizer.param_groups
        group["lr"] = torch.tensor(group["lr"], device=device)
        if "capturable" in group:
            group["capturable"] = device.type == "cuda"
