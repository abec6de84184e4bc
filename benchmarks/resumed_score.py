"""Compare Pong runs that are killed and resumed three times with uninterrupted runs.

python benchmarks/resumed_score.py [SEED...] [--frames 2300000] [--no-unbroken]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts

import qcade

KILL_COUNT = 3


def main(*seeds: int, frames: int = 2_300_000, unbroken: bool = True) -> None:
    for seed in seeds or range(3):
        with tempfile.TemporaryDirectory() as temporary_directory:
            agent = _train_with_kills(Path(temporary_directory, "killed"), frames, seed)
            _print_score(f"seed {seed}, killed {KILL_COUNT} times", agent)
            if unbroken:
                agent = qcade.train(
                    "pong", frames=frames, seed=seed, out=Path(temporary_directory, "unbroken")
                )
                _print_score(f"seed {seed}, unbroken", agent)


def _train_with_kills(run: Path, frames: int, seed: int) -> qcade.Agent:
    command = ["train", "pong", "--frames", str(frames), "--seed", str(seed), "--out", str(run)]
    for kill in range(1, KILL_COUNT + 1):
        options = ["--checkpoint-seconds", "10"]
        with subprocess.Popen([sys.executable, "-m", "qcade", *command, *options]) as process:
            while _read_trained_frames(run) < frames * kill / (KILL_COUNT + 1):
                assert process.poll() is None
                time.sleep(2)
            process.kill()
        command = ["resume", str(run)]
    return qcade.resume(run)


def _print_score(label: str, agent: qcade.Agent) -> None:
    result = qcade.evaluate(agent)
    print(f"{label}: {result.mean:.1f} ({result.ci95[0]:.1f} to {result.ci95[1]:.1f})", flush=True)


def _read_trained_frames(run: Path) -> int:
    started = (run / "model.safetensors").exists()
    return qcade.load(run).history.frames if started else 0


if __name__ == "__main__":
    cyclopts.run(main)
