"""Where and in what precision the network runs. None of this is part of a recipe."""

import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from qcade.common.errors import ConfigError, ResourceError
from qcade.common.quantities import parse_count

CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_SMALLEST_NORMAL = sys.float_info.min
_OpenMPTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    cores: int

    def __str__(self) -> str:
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        name = f" ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else ""
        return f"{self.device}{name}, {'bf16' if self.bf16 else 'fp32'}, {cores}"


def choose_hardware(
    device: str = "auto", precision: str = "auto", threads: int | None = None
) -> Hardware:
    torch_device = _find_device(device)
    if precision not in ("auto", "bf16", "fp32"):
        raise ConfigError(f"precision must be auto, bf16 or fp32; got '{precision}'.")
    if threads is not None:
        threads = parse_count(threads, "threads", minimum=1)
    bf16 = _has_native_bf16(torch_device) if precision == "auto" else precision == "bf16"
    return Hardware(torch_device, bf16, min(threads or count_usable_cores(), count_usable_cores()))


def find_gpus() -> list[str]:
    # device_count() also counts GPUs whose driver is too old for this PyTorch.
    cuda_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(cuda_count)]
    return gpus + ["mps:0"] * torch.backends.mps.is_available()


def describe_unusable_gpu() -> str:
    """Why PyTorch can't use an NVIDIA GPU that it sees, or an empty string."""
    if not torch.cuda.device_count() or torch.cuda.is_available():
        return ""
    return (
        f"PyTorch {torch.__version__} can't start the NVIDIA GPU, usually because the driver is "
        f"too old for CUDA {torch.version.cuda}. Update the driver, or install an older CUDA build."
    )


def _find_device(user_input: str) -> torch.device:
    gpus = find_gpus()
    name = str(user_input).strip().lower()
    if name == "auto" and (problem := describe_unusable_gpu()):
        print(f"Using the CPU. {problem}", file=sys.stderr)
    for candidate in [*gpus, "cpu"]:
        aliases = ("auto", candidate, candidate.split(":")[0])
        if name in aliases or (name == "gpu" and candidate in gpus):
            return torch.device(candidate)
    raise ResourceError(
        f"There is no device '{user_input}' here. Choose from {', '.join(['auto', *gpus, 'cpu'])}. "
        + (describe_unusable_gpu() or "`qcade doctor` says what is missing.")
    )


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _list_cgroups() -> list[Path]:
    """This process's cgroup and those above it, any of which may set a limit."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    own = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    return [CGROUP / group for group in (own, *own.parents)]


def _read_numbers(path: Path) -> list[int]:
    """The numbers in a cgroup file. `max` and -1 mean no limit, and are left out."""
    return (
        [int(word) for word in path.read_text().split() if word.isdigit()] if path.exists() else []
    )


def count_usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [_read_numbers(group / "cpu.max") for group in _list_cgroups()]
    quotas.append(
        _read_numbers(CGROUP / "cpu/cpu.cfs_quota_us")
        + _read_numbers(CGROUP / "cpu/cpu.cfs_period_us")
    )
    return min(
        [cores or 1, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)]
    )


def get_free_memory_bytes() -> int:
    """The memory that this process can still allocate, within any container's limit."""
    files = [group / "memory.max" for group in _list_cgroups()]
    files.append(CGROUP / "memory/memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    limits = [limit - used for file in files for limit in _read_numbers(file)]
    return min([psutil.virtual_memory().available, *limits])


@contextmanager
def configure_cpu(threads: int) -> Iterator[None]:
    """Configure PyTorch for many small operations, and restore its state on exit."""
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every update's buffers are returned to the system and page-faulted again.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
    previous_threads = torch.get_num_threads()
    was_flushing = _SMALLEST_NORMAL / 2 == 0
    torch.set_num_threads(threads)
    # An optimizer's moments decay into denormals, which are many times slower.
    _set_flush_denormal(True, threads)
    try:
        yield
    finally:
        _set_flush_denormal(was_flushing, threads)
        torch.set_num_threads(previous_threads)


def _set_flush_denormal(is_enabled: bool, thread_count: int) -> None:
    """The mode belongs to a thread, so each of OpenMP's threads must set its own."""
    torch.set_flush_denormal(is_enabled)
    # Windows's OpenMP runtime lacks this entry point.
    run_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if run_parallel and thread_count > 1:
        task = _OpenMPTask(lambda _: torch.set_flush_denormal(is_enabled))
        run_parallel(task, None, thread_count, 0)
