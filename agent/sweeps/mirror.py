"""A run directory, copied between machines that share no disk."""

from pathlib import Path
from typing import NamedTuple

from qcade.agent.runs.directory import RunDirectory
from qcade.common.files import PARTIAL_SUFFIX, write_atomically


class FileChanges(NamedTuple):
    written: dict[str, bytes]
    removed: list[str]


class DirectoryMirror:
    def __init__(self, path: Path) -> None:
        self._run = RunDirectory(path)
        self._versions: dict[str, tuple[int, int, int]] = {}

    def collect_changes(self) -> FileChanges:
        """The files changed since the last call of this method or of `apply_changes`."""
        previous, self._versions = self._versions, self._read_versions()
        modified = [
            name for name, version in self._versions.items() if previous.get(name) != version
        ]
        written = {name: (self._run.path / name).read_bytes() for name in modified}
        return FileChanges(written, sorted(previous.keys() - self._versions.keys()))

    def apply_changes(self, changes: FileChanges) -> None:
        """Write in an order that leaves a resumable run after an interruption at any point."""
        run = self._run
        order = {run.config: -1, run.state: 1, run.model: 2, run.evaluation: 3}
        for name in sorted(changes.written, key=lambda name: order.get(run.path / name, 0)):
            write_atomically(run.path / name, changes.written[name])
        for name in changes.removed:
            (run.path / name).unlink(missing_ok=True)
        self._versions = self._read_versions()

    def _read_versions(self) -> dict[str, tuple[int, int, int]]:
        versions = {}
        for path in self._run.path.rglob("*"):
            if path.is_file() and path != self._run.lock and path.suffix != PARTIAL_SUFFIX:
                status, name = path.stat(), path.relative_to(self._run.path).as_posix()
                versions[name] = (status.st_ino, status.st_mtime_ns, status.st_size)
        return versions
