"""Path expansion, and writes that survive a kill, a power failure or a full disk."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qcade.common.errors import ConfigError, FileError

PARTIAL_SUFFIX = ".partial"
_REPLACE_TIMEOUT_SECONDS = 10.0


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Convert a user's path to a `Path`, with a leading `~` or `~user` expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise ConfigError(f"Expected a path, got {path!r}.")
    path = Path(path)
    try:
        return path.expanduser()
    except RuntimeError:
        if Path(path.parts[0]).exists():
            return path
        raise FileError(
            f"Can't expand '{path}': '{path.parts[0]}' is no user's home directory. "
            "A path in your own starts with '~/'."
        ) from None


def read_json_text(path: Path) -> str:
    """Decode a JSON or JSON Lines file that an editor may have saved with a BOM or as UTF-16."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `FileError` that names `path` and the cause."""
    try:
        yield
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror}.") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Afterwards `path` holds either all of `data` or what it held before."""
    partial_path = path.with_name(path.name + PARTIAL_SUFFIX)
    with wrap_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _replace_file(partial_path, path)
        finally:
            partial_path.unlink(missing_ok=True)
        if os.name == "posix":  # The rename must reach the disk before old files are deleted.
            directory_descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(directory_descriptor)
            finally:
                os.close(directory_descriptor)


def _replace_file(source: Path, destination: Path) -> None:
    """Windows can't replace a file while a reader, such as the viewer, has it open."""
    deadline = time.monotonic() + _REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            source.replace(destination)
            return
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
