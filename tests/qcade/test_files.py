import sys
from pathlib import Path

import pytest

from qcade import ConfigError, FileError
from qcade.common.files import expand_path, write_atomically


def test_expand_path_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert expand_path("~/runs") == tmp_path / "runs"


def test_expand_path_accepts_existing_name_with_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileError, match="~runs"):
        expand_path("~runs/x")
    (tmp_path / "~runs").mkdir()
    assert expand_path("~runs/x") == Path("~runs/x")


@pytest.mark.parametrize("value", [None, 3, "a\0b"])
def test_expand_path_rejects_non_paths(value):
    with pytest.raises(ConfigError, match="Expected a path"):
        expand_path(value)


def test_write_atomically_waits_for_reader_on_windows(tmp_path, monkeypatch):
    errors, replace = [PermissionError(13, "Access is denied")] * 2, Path.replace

    def replace_unless_open(source, destination):
        if errors:
            raise errors.pop()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(sys, "platform", "win32")
    write_atomically(tmp_path / "model", b"new")
    assert (tmp_path / "model").read_bytes() == b"new"

    errors.append(PermissionError(13, "Access is denied"))
    monkeypatch.setattr("qcade.common.files._REPLACE_TIMEOUT_SECONDS", -1)
    with pytest.raises(FileError, match="Access is denied"):
        write_atomically(tmp_path / "model", b"newer")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]
