"""`qcade doctor`"""

import io
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from qcade.common.errors import ResourceError
from qcade.common.quantities import format_bytes


class Check(NamedTuple):
    name: str
    run: Callable[[], str]
    remedy: str
    essential: bool = True


def doctor() -> None:
    """Check what works on this machine, and say how to fix what doesn't."""
    broken = False
    for check in _CHECKS:
        try:
            print(f"ok       {check.name:10}{check.run()}")
        except Exception as error:
            broken |= check.essential
            status = "BROKEN" if check.essential else "missing"
            print(f"{status:9}{check.name:10}{str(error).rstrip('.')}. {check.remedy}")
    if broken:
        sys.exit(1)


def _check_device() -> str:
    import torch

    from qcade.agent.devices.hardware import choose_hardware, get_free_memory_bytes

    hardware = choose_hardware()
    torch.ones(2, device=hardware.device).sum().item()
    memory, disk = format_bytes(get_free_memory_bytes()), format_bytes(shutil.disk_usage(".").free)
    return f"{hardware}; torch {torch.__version__}; free: {memory} of memory, {disk} of disk"


def _check_gpu() -> str:
    import torch

    from qcade.agent.devices.hardware import choose_hardware

    device = choose_hardware().device
    if device.type != "cpu":
        return str(device)
    if torch.version.cuda:
        raise ResourceError("PyTorch has CUDA but finds no GPU; check the NVIDIA driver")
    raise ResourceError("This PyTorch has no CUDA, and there is no Apple GPU")


def _check_precision() -> str:
    import torch

    from qcade.agent.devices.hardware import choose_hardware

    hardware = choose_hardware()
    dtype = torch.bfloat16 if hardware.bf16 else torch.float32
    ones = torch.ones(1, 4, 8, 8, dtype=dtype, device=hardware.device)
    if torch.conv2d(ones, ones).item() != ones.numel():
        raise ResourceError(f"A convolution in {dtype} gave a wrong result")
    return "bf16" if hardware.bf16 else "fp32, as bf16 would be slow on this hardware"


def _check_emulator() -> str:
    from contextlib import closing
    from importlib.metadata import version

    from qcade.agent.environments.factory import find_env_factory
    from qcade.agent.environments.names import list_atari_games

    with closing(find_env_factory("pong").make_vector_env(1)) as vector_env:
        vector_env.reset([0])
    return f"ale-py {version('ale-py')}, {len(list_atari_games())} games"


def _check_packages() -> str:
    from importlib.metadata import distributions

    installed = {package.name.lower() for package in distributions()}
    for required, conflicting in (
        ("pygame-ce", "pygame"),
        ("opencv-python-headless", "opencv-python"),
    ):
        if {required, conflicting} <= installed:
            raise ResourceError(
                f"{conflicting} and {required} are both installed, and share their files"
            )
    return "no conflicts"


def _check_display() -> str:
    from qcade.viewer.display import has_display

    if not has_display():
        raise ResourceError("There is no display, so `qcade watch` can't open a window")
    return "a window can open"


def _check_sound() -> str:
    import pygame

    pygame.mixer.init()
    driver = pygame.mixer.get_driver()
    pygame.mixer.quit()
    return f"through {driver}"


def _check_encoder() -> str:
    import av

    for codec in ("libvpx-vp9", "gif", "aac", "libopus"):
        av.Codec(codec, "w")
    with av.open(io.BytesIO(), "w", format="mp4") as video:
        stream = video.add_stream("libx264", rate=60)
        video.mux(stream.encode(av.VideoFrame(64, 64, "yuv420p")) + stream.encode())
    return f"PyAV {av.__version__} with H.264, VP9 and GIF"


_CHECKS = (
    Check(
        "device", _check_device, "Reinstall PyTorch from pytorch.org, or train with --device cpu."
    ),
    Check(
        "GPU",
        _check_gpu,
        "Training uses the CPU. For an NVIDIA GPU, install a CUDA build from pytorch.org.",
        essential=False,
    ),
    Check("precision", _check_precision, "Train with --precision fp32."),
    Check("emulator", _check_emulator, "Run `pip install --force-reinstall ale-py`."),
    Check("packages", _check_packages, "Uninstall both, then install the second.", essential=False),
    Check(
        "display", _check_display, "Use `qcade record`, or connect with `ssh -X`.", essential=False
    ),
    Check(
        "sound",
        _check_sound,
        "The window is silent until there is a sound device; videos still have sound.",
        essential=False,
    ),
    Check("encoder", _check_encoder, "Run `pip install --force-reinstall --only-binary av av`."),
)
