"""Changes to process-wide state that last only for one block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def set_default_environ(**variables: str) -> Iterator[None]:
    """Set those of `variables` that the user has not set, and remove them on exit."""
    missing = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """While SDL probes for devices, ALSA and Wayland print errors from C if there are none."""
    saved_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
