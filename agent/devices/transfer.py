"""Copying data to a device, and into the memory layout that convolutions prefer."""

import itertools
import os
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

_ALIGNMENT_BYTES = 16


def uses_graphs(device: torch.device) -> bool:
    """Graphs and pinned transfers can be disabled, to debug kernels one at a time."""
    return device.type == "cuda" and os.environ.get("QCADE_CUDA_GRAPHS") != "0"


def copy_into(destination: Tensor, source: Tensor) -> Tensor:
    """Asynchronous on CUDA only, since MPS might read the source after it has been freed."""
    if source.is_cpu and uses_graphs(destination.device):
        source = torch.empty_like(source, pin_memory=True).copy_(source)
    return destination.copy_(source, non_blocking=destination.is_cuda)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.device == device:
        return tensor
    return copy_into(torch.empty_like(tensor, device=device), tensor)


def download_array(tensor: Tensor) -> np.ndarray:
    if not uses_graphs(tensor.device):
        return tensor.cpu().numpy()
    pinned = tensor.to("cpu", non_blocking=True)
    event = torch.cuda.Event(blocking=True)  # Spinning would take a core from the emulators.
    event.record(torch.cuda.current_stream(tensor.device))
    event.synchronize()
    return pinned.numpy()


class PackedUpload:
    """Copies arrays of fixed shapes and types into `tensors`, in one asynchronous transfer."""

    def __init__(self, examples: Sequence[np.ndarray], device: torch.device) -> None:
        sizes = [-(-array.nbytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES for array in examples]
        *self._offsets, self._total_bytes = itertools.accumulate(sizes, initial=0)
        self._bytes = torch.empty(self._total_bytes, dtype=torch.uint8, device=device)
        self._layouts = [(array.shape, array.dtype) for array in examples]
        self.tensors = [
            self._bytes[offset : offset + array.nbytes]
            .view(torch.from_numpy(array).dtype)
            .view(array.shape)
            for offset, array in zip(self._offsets, examples, strict=True)
        ]

    def copy_arrays(self, arrays: Sequence[np.ndarray]) -> None:
        if not arrays:
            return
        # PyTorch reuses a pinned block only after its transfer has finished.
        staging = torch.empty(self._total_bytes, dtype=torch.uint8, pin_memory=self._bytes.is_cuda)
        memory = staging.numpy()
        for array, layout, offset in zip(arrays, self._layouts, self._offsets, strict=True):
            np.ndarray(*layout, memory, offset)[...] = array
        self._bytes.copy_(staging, non_blocking=True)


def to_channels_last(observations: Tensor) -> Tensor:
    """The same stacks of four frames, with channels last in memory.

    On a CPU, PyTorch's copy moves one byte at a time, and OpenCV's is vectorised.
    """
    if observations.shape[1:-2] != (4,) or not observations.is_cpu or not len(observations):
        return observations
    pixels = cv2.merge(list(observations.flatten(2).numpy().swapaxes(0, 1)))
    return torch.from_numpy(pixels).unflatten(1, observations.shape[2:]).permute(0, 3, 1, 2)
