"""Output files that are written incrementally without endangering an existing file."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from qcade.common.errors import FileError
from qcade.common.files import PARTIAL_SUFFIX, wrap_write_errors


def find_unused_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Yields the path to write to. An existing file is replaced only on success.

    A new file is written under its final name, so it is found there even after a kill.
    """
    with wrap_write_errors(path):
        if path.exists() and not path.is_file():
            raise FileError(f"Can't write {path}: it is a directory or a device. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        staging_path = path
        if path.exists():
            staging_path = find_unused_path(path.with_stem(path.stem + PARTIAL_SUFFIX))
        staging_path.touch()
        try:
            yield staging_path
        except Exception:
            if staging_path != path or not staging_path.stat().st_size:
                staging_path.unlink()
            raise
        staging_path.replace(path)
