import resource
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from runs import FIXTURES, have_same_weights, read_metrics, train_small_run

import qcade
from qcade.agent.devices import hardware
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.training import resources, runner


class FaultyCartPole(gymnasium.Wrapper):
    def __init__(self, fault):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.fault(reward), *rest


@pytest.fixture
def run(tmp_path):
    train_small_run(tmp_path / "run", "CartPole-v1", frames=400)
    return RunDirectory(tmp_path / "run")


def assert_stops_and_keeps_the_checkpoint(run, cause, **options):
    state, agent = run.state.read_bytes(), qcade.load(run.path)
    with pytest.raises(qcade.QcadeError, match=f"(?s){cause}.*qcade resume"):
        qcade.resume(run.path, frames=800, quiet=True, **options)
    assert run.state.read_bytes() == state
    assert have_same_weights(agent, qcade.load(run.path))
    assert qcade.resume(run.path, frames=800, quiet=True).history.frames >= 800
    frames = [line["frames"] for line in read_metrics(run.path)]
    assert frames == sorted(frames)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda reward: 1 / 0, "environment .* raised ZeroDivisionError"),
        (lambda reward: np.nan, "reward of NaN"),
        (lambda reward: 1e39, r"NaN or infinite at update \d+"),
    ],
)
def test_env_fault_or_nan_loss_stops_run(run, fault, cause):
    assert_stops_and_keeps_the_checkpoint(run, cause, env=lambda: FaultyCartPole(fault))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_stops_run(run):
    def fill_the_disk(path):
        Path(f"{run.model}.partial").symlink_to("/dev/full")

    assert_stops_and_keeps_the_checkpoint(run, "No space left", on_start=fill_the_disk)


def test_partial_checkpoint_keeps_previous(run, monkeypatch):
    monkeypatch.setattr(runner, "_METRICS_PROGRESS", 1.0)  # The log must stay below the limit.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    state = run.state.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(state) - 100, limits[1]))
    try:
        with pytest.raises(qcade.QcadeError, match=r"state\.safetensors: File too large"):
            qcade.resume(run.path, frames=800, quiet=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run.state.read_bytes() == state
    assert qcade.resume(run.path, quiet=True).history.frames >= 800


@pytest.mark.parametrize("part", ["config.json", "resume/state*", "resume/rows-*"])
def test_damaged_run_is_refused_unchanged(tmp_path, part):
    run = shutil.copytree(FIXTURES / "run-v1", tmp_path / "run")
    damaged = next(run.glob(part))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    with pytest.raises(qcade.QcadeError, match=f"{damaged.name} is a damaged"):
        qcade.resume(run, frames=2_000)
    assert before == {path: path.read_bytes() for path in before}


def test_newer_run_format_error(run):
    run.config.write_text('{"version": 99, "unheard_of": true}')
    with pytest.raises(qcade.QcadeError, match="Upgrade qcade"):
        qcade.resume(run.path)


def test_cgroup_limits(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    unlimited = hardware.count_usable_cores()
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert hardware.count_usable_cores() == 1 <= unlimited
    used = hardware.psutil.Process().memory_info().rss
    (tmp_path / "memory.max").write_text(f"{used + 900_000_000}\n")

    qcade.train(
        "pong", frames=8, out=tmp_path / "a", settings={"envs": 1}, quiet=True, device="cpu"
    )
    assert "Using replay_size=" in capsys.readouterr().err
    assert 50_000 < RunDirectory(tmp_path / "a").read_config().recipe.replay_size < 300_000
    with pytest.raises(qcade.QcadeError, match=r"of RAM.*Set replay_size to \d+ or less"):
        train_small_run(tmp_path / "b", settings={"replay_size": "1M"})
    assert not (tmp_path / "b").exists()


def test_replay_exceeding_disk_error(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000_000)
    monkeypatch.setattr(resources.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(qcade.QcadeError, match=r"of disk space.*or less"):
        train_small_run(tmp_path, settings={"replay_size": "100k"})


@pytest.mark.parametrize("pruned", [[], ["model.safetensors"], ["*.safetensors", "metrics.jsonl"]])
def test_pruned_run_is_refused_unchanged(run, pruned):
    shutil.rmtree(run.state.parent)
    for path in [path for pattern in pruned for path in run.path.glob(pattern)]:
        path.unlink()
    before = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    with pytest.raises(qcade.QcadeError, match=r"state\.safetensors: No such file"):
        qcade.resume(run.path, frames=800)
    assert before == {path: path.read_bytes() for path in run.path.rglob("*.*")}
