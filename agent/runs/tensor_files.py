"""Files of tensors and JSON: written atomically, and validated when read."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors
import safetensors.torch
import torch
import zstandard
from torch import Tensor

from qcade.common.errors import FileError
from qcade.common.files import write_atomically

Header = TypeVar("Header", bound=msgspec.Struct)


def write_tensors(
    path: Path, kind: str, version: int, header: msgspec.Struct, tensors: Mapping[str, Tensor]
) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    cpu_tensors = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    text = msgspec.json.encode(header).decode()
    metadata = {"format": f"qcade-{kind}", "version": str(version), "header": text}
    metadata["crc32"] = _compute_checksum(text, cpu_tensors)
    write_atomically(path, safetensors.torch.save(cpu_tensors, metadata))


def read_tensors(
    path: Path, kind: str, version: int, header_type: type[Header]
) -> tuple[Header, dict[str, Tensor]]:
    with wrap_read_errors(path, kind), path.open("rb") as file:
        # One open file for both parts, as a running trainer may replace the path at any moment.
        prefix = file.read(8)
        header_length = int.from_bytes(prefix, "little")
        if not 0 < header_length < min(path.stat().st_size, 1e8):
            raise FileError(_describe_foreign_file(path, kind))
        header_json = file.read(header_length)
        metadata = msgspec.json.decode(header_json, type=_SafetensorsHeader).metadata
        if metadata.get("format") != f"qcade-{kind}":
            raise FileError(_describe_foreign_file(path, kind))
        check_version(path, int(metadata["version"]), version)
        tensors = safetensors.torch.load(prefix + header_json + file.read())
        if _compute_checksum(metadata["header"], tensors) != metadata["crc32"]:
            raise ValueError("its checksum is wrong")
        return msgspec.json.decode(metadata["header"], type=header_type), tensors


def check_version(path: Path, actual: int, supported: int) -> None:
    if actual > supported:
        raise FileError(
            f"{path} has format {actual}, and this qcade reads up to {supported}. Upgrade qcade."
        )


@contextmanager
def wrap_read_errors(path: Path, kind: str) -> Iterator[None]:
    """Convert I/O and parser exceptions to a `FileError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise FileError(f"Can't read {path}: {error.strerror}.") from error
    except (
        msgspec.MsgspecError,
        safetensors.SafetensorError,
        zstandard.ZstdError,
        ValueError,
        KeyError,
        RuntimeError,
    ) as error:
        reason = str(error).splitlines()[0][:120].rstrip(".:")
        raise FileError(f"{path} is a damaged {kind} file ({reason}).") from error


def all_finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(bool(tensor.isfinite().all()) for tensor in tensors.values())


class _SafetensorsHeader(msgspec.Struct):
    metadata: dict[str, str] = msgspec.field(default_factory=dict, name="__metadata__")


def _describe_foreign_file(path: Path, kind: str) -> str:
    hint = " `qcade import` reads Stable-Baselines3 and CleanRL agents." if kind == "model" else ""
    return f"{path} is not a qcade {kind} file, or it is truncated.{hint}"


def _compute_checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    checksum = zlib.crc32(header.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.numpy().data, checksum)
    return f"{checksum:08x}"
