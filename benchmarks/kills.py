"""Kill training with SIGKILL again and again, and check that every resume is sound.

python benchmarks/kills.py [--kills 50] [--seed 0]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cyclopts

import qcade
from qcade.agent.runs.config import RUN_FORMAT
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.tensor_files import read_tensors
from qcade.agent.training.checkpoint import CheckpointHeader

# A small replay, so that it wraps and old segments are deleted between kills.
SETTINGS = ["envs=8", "warmup_frames=400", "replay_size=2000", "priority_exponent=0.5"]


def main(kills: int = 50, seed: int = 0) -> None:
    generator = random.Random(seed)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = RunDirectory(Path(temporary_directory, "run"))
        command = ["train", "pong", "--frames", "1B", "--out", str(directory.path)]
        command += [f"--set={setting}" for setting in SETTINGS]
        safe_log, during_saves = b"", 0
        for kill in range(kills):
            during_saves += _run_and_kill(command, directory, generator, aim_at_save=kill % 2 == 1)
            safe_log = _check_log(directory, safe_log)
            command = ["resume", str(directory.path)]
        frames = _read_header(directory).training_state.frames + 1_000
        assert qcade.resume(directory.path, frames=frames, quiet=True).history.frames >= frames
        _check_log(directory, safe_log)
        assert not any(directory.path.glob("resume/*.partial"))
    print(f"Resumed after each of {kills} kills, {during_saves} of them during a save.")


def _run_and_kill(
    command: list[str], directory: RunDirectory, generator: random.Random, aim_at_save: bool
) -> bool:
    started = time.time()
    options = ["--checkpoint-seconds", "0.3", "--device", "cpu"]
    with subprocess.Popen(
        [sys.executable, "-m", "qcade", *command, *options], stderr=subprocess.PIPE
    ) as process:

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                assert process.stderr and process.poll() is None, process.communicate()[1]
                assert time.time() < started + 120, "training hung"
                time.sleep(0.0005)

        def is_updated(path: Path) -> bool:
            return path.exists() and path.stat().st_mtime > started

        def is_saving() -> bool:
            return any(directory.path.glob("resume/*.partial"))

        try:
            wait_until(lambda: is_updated(directory.config) and directory.model.exists())
            time.sleep(generator.uniform(0, 1.5))
            if aim_at_save:
                wait_until(lambda: is_updated(directory.state) and is_saving())
        finally:
            process.kill()
    return is_saving()


def _read_header(directory: RunDirectory) -> CheckpointHeader:
    return read_tensors(directory.state, "state", RUN_FORMAT, CheckpointHeader)[0]


def _check_log(directory: RunDirectory, earlier_log: bytes) -> bytes:
    """The log up to the checkpoint, which must be in order and extend the earlier one."""
    state = _read_header(directory)
    log = b"".join(
        line
        for line in directory.metrics.read_bytes().splitlines(keepends=True)
        if line.endswith(b"\n") and json.loads(line)["frames"] <= state.training_state.frames
    )
    assert log.startswith(earlier_log), "lines from before a checkpoint were lost"
    lines = [json.loads(line) for line in log.splitlines()]
    for key in ("frames", "seconds", "updates"):
        values = [line[key] for line in lines]
        assert values == sorted(values), f"{key} went backwards"
    last = lines[-1] if lines else {"frames": 0, "updates": 0}
    assert (last["frames"], last["updates"]) == (state.training_state.frames, state.updates)
    assert sum(len(line["scores"]) for line in lines) == state.training_state.episodes
    assert qcade.load(directory.path).history.frames >= state.training_state.frames
    return log


if __name__ == "__main__":
    cyclopts.run(main)
