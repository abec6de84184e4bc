"""Small real runs, and the command line, for the tests to share."""

import json
import subprocess
import sys
import time
from pathlib import Path

import torch

import qcade

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
SMALL = {"envs": 2, "batch_size": 8, "hidden": 16, "replay_size": 200, "warmup_frames": 200}
SMALL_OPTIONS = [f"--set={key}={value}" for key, value in SMALL.items()]


def train_small_run(out, game="pong", frames=1_600, settings=None, **options):
    options = {"device": "cpu", "quiet": True} | options
    return qcade.train(game, frames=frames, out=out, settings=SMALL | (settings or {}), **options)


def read_metrics(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def have_same_weights(one, other):
    pairs = zip(one.network.state_dict().values(), other.network.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def start(*arguments, **options):
    command = [sys.executable, "-m", "qcade", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, **pipes | options)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
