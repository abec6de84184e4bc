import shutil

import msgspec
import pytest
from runs import FIXTURES

from qcade import FileError
from qcade.agent.runs.directory import RunDirectory


@pytest.fixture
def run(tmp_path):
    """A run whose log has records at frames 0, 1 and 2."""
    shutil.copy(FIXTURES / "run-v1" / "config.json", tmp_path)
    (record,) = RunDirectory(FIXTURES / "run-v1").read_metrics()
    records = [msgspec.structs.replace(record, frames=frames) for frames in range(3)]
    run = RunDirectory(tmp_path)
    run.metrics.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_run_files_saved_by_editor(run, encoding, newline):
    expected = run.read_config(), run.read_metrics()
    for path in (run.config, run.metrics):
        path.write_text(path.read_text().rstrip(), encoding, newline=newline)
    assert (run.read_config(), run.read_metrics()) == expected


def test_read_metrics_truncated_at_every_offset(run):
    contents = run.metrics.read_bytes()
    for length in range(len(contents)):
        run.metrics.write_bytes(contents[:length])
        assert len(run.read_metrics()) == contents[:length].count(b"}")


def test_read_metrics_skips_truncated_inner_line(run):
    first, second, third = run.metrics.read_bytes().splitlines()
    run.metrics.write_bytes(b"\n".join([first, second[:40], b"", third]))
    assert [record.frames for record in run.read_metrics()] == [0, 2]


@pytest.mark.parametrize("frames", [1, 2])
def test_truncate_metrics_normalizes_edited_log(run, frames):
    lines = run.metrics.read_bytes().splitlines(keepends=True)
    run.metrics.write_text(run.metrics.read_text()[:-20], "utf-8-sig", newline="\r\n")
    run.truncate_metrics(frames)
    assert run.metrics.read_bytes() == b"".join(lines[:2])


def test_read_metrics_rejects_other_json(run):
    run.metrics.write_text('{"step": 1}\n')
    with pytest.raises(FileError, match="damaged log"):
        run.read_metrics()
