import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest
import torch
from runs import (
    FIXTURES,
    ROOT,
    SMALL,
    SMALL_OPTIONS,
    read_metrics,
    start,
    train_small_run,
    wait_until,
)
from toys import iterate_steps, make_trainer

import qcade
from qcade.agent.runs.config import RUN_FORMAT
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.planning import plan_run
from qcade.agent.runs.tensor_files import read_tensors
from qcade.agent.training.checkpoint import Checkpointer, CheckpointHeader

CASES = {
    "fast": {"priority_exponent": 0.5},
    "rainbow": {"target_period_updates": 7},
    "nature": {},
    "strong": {"frame_size": 20, "width": 1, "update_period_frames": 64},
    "pqn": {"rollout_steps": 8, "update_period_frames": 32},
}


def make_pong_trainer(recipe):
    settings = SMALL | {"replay_size": 60, "frame_size": 36} | CASES[recipe]
    return make_trainer("pong", plan_run("pong", recipe, settings=settings)[0].recipe, 10_000)


def train_until(trainer, frames):
    with closing(iterate_steps(trainer)) as steps:
        while trainer.state.frames < frames:
            next(steps)


def collect_tensors(trainer):
    return (
        trainer.learner.state_dict() | trainer.buffer.state_dict() | trainer.buffer.storage.columns
    )


@pytest.mark.parametrize("recipe", CASES)
def test_restored_trainer_matches_original(tmp_path, recipe):
    original, restored = make_pong_trainer(recipe), make_pong_trainer(recipe)
    checkpointer = Checkpointer(RunDirectory(tmp_path), original)
    for frames in (100, 450, 600):
        train_until(original, frames)
        checkpointer.save()
    Checkpointer(RunDirectory(tmp_path), restored).restore()
    storage, updates = restored.buffer.storage, restored.learner.update_count
    resume_row = storage.row_count
    assert resume_row > storage.row_capacity and updates > 0

    for trainer in (original, restored):
        train_until(trainer, 601)
    assert not storage.ages[storage.get_row_slice(resume_row)].any(), (
        "a transition spans the resume"
    )
    for trainer in (original, restored):
        train_until(trainer, 800)
    assert restored.learner.update_count == original.learner.update_count > updates
    assert restored.state == original.state
    torch.testing.assert_close(collect_tensors(restored), collect_tensors(original), rtol=0, atol=0)


def test_checkpoint_is_incremental(tmp_path):
    trainer = make_pong_trainer("fast")
    checkpointer = Checkpointer(RunDirectory(tmp_path), trainer)
    written = {}
    for frames in range(80, 1_000, 160):
        train_until(trainer, frames)
        checkpointer.save()
        files = list(tmp_path.glob("resume/rows-*"))
        for file in files:
            assert written.setdefault(file, file.stat().st_mtime_ns) == file.stat().st_mtime_ns
        rows = sum(int(file.stem[-12:]) - int(file.stem[5:17]) for file in files)
        assert rows <= 1.1 * trainer.buffer.storage.row_capacity
    assert len(written) > len(files)


def test_resume_after_move_with_new_budget_and_precision(tmp_path):
    train_small_run(tmp_path / "a", precision="bf16")
    before = read_metrics(tmp_path / "a")
    moved = shutil.move(tmp_path / "a", tmp_path / "ä b [1]")
    with pytest.raises(qcade.QcadeError, match="totals"):
        qcade.resume(moved, frames=1_000)
    agent = qcade.resume(moved, frames="1.7k", precision="fp32", quiet=True)
    after = read_metrics(moved)
    assert after[: len(before)] == before
    assert after[-1]["epsilon"] == before[-1]["epsilon"] < 1
    assert after[-1]["seconds"] > before[-1]["seconds"]
    assert qcade.resume(moved).history.frames == agent.history.frames >= 1_700


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_resume_on_another_device(tmp_path, devices):
    train_small_run(tmp_path, device=devices[0], settings=CASES["fast"])
    before = read_metrics(tmp_path)[-1]
    state_before = read_tensors(RunDirectory(tmp_path).state, "state", RUN_FORMAT, CheckpointHeader)
    restored = []
    agent = qcade.resume(
        tmp_path,
        frames=2_400,
        device=devices[1],
        quiet=True,
        on_start=lambda path: restored.append(qcade.load(path).network.state_dict()),
    )
    for name, weight in restored[0].items():
        assert torch.equal(weight, state_before[1][f"network.{name}"])
    assert agent.history.hardware.startswith(devices[1])
    assert read_metrics(tmp_path)[-1]["updates"] > before["updates"] > 0


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_and_lock_excludes_second_trainer(tmp_path, signal_number):
    directory = RunDirectory(tmp_path)
    with start("train", "pong", "--out", tmp_path, *SMALL_OPTIONS) as process:
        try:
            wait_until(
                lambda: directory.metrics.exists() and directory.metrics.stat().st_size, process
            )
            assert directory.is_training()
            with pytest.raises(qcade.QcadeError, match="Another process"):
                qcade.resume(tmp_path)
        finally:
            process.send_signal(signal_number)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + signal_number
    assert "qcade resume" in errors and "Traceback" not in errors
    assert not directory.is_training()
    frames = read_metrics(tmp_path)[-1]["frames"]
    assert qcade.load(tmp_path).history.frames == frames
    with pytest.raises(qcade.QcadeError, match="already trained"):
        qcade.resume(tmp_path, frames=frames)


def test_resume_after_sigkill():
    command = [sys.executable, ROOT / "benchmarks" / "kills.py", "--kills", "4"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Resumed after each of 4 kills" in result.stdout, result.stderr


def test_resume_v1_run(tmp_path):
    run = shutil.copytree(FIXTURES / "run-v1", tmp_path / "run")
    before = read_metrics(run)
    agent = qcade.resume(run, frames=2_000, quiet=True)
    assert read_metrics(run)[: len(before)] == before
    assert agent.history.frames >= 2_000
    assert read_metrics(run)[-1]["updates"] > before[-1]["updates"] > 0
