import ast
import csv
import shutil
import signal
import subprocess
import sys
from unittest.mock import Mock

import gymnasium
import pytest
import torch
from msgspec.structs import replace
from runs import ROOT, SMALL_OPTIONS, read_metrics, start, wait_until

import qcade
from qcade.agent.devices.hardware import Hardware
from qcade.agent.inference.evaluation_file import load_evaluation
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.sweeps import local
from qcade.agent.sweeps.grid import GAME_SETS, plan_sweep
from qcade.agent.sweeps.job import is_finished, run_job
from qcade.agent.sweeps.mirror import DirectoryMirror
from qcade.common.errors import ConfigError, QcadeError

CARTPOLE = "cartpole-v1/fast/seed-0"


def test_plan_sweep_grid_order():
    jobs = plan_sweep(
        ["pong", "ALE/Pong-v5", "Ms. Pac-Man"], seeds=2, varied=[("n-step", "1, 3,3")], frames="1M"
    )
    assert [job.name for job in jobs] == [
        f"{game}/fast,n_step={n}/seed-{seed}"
        for seed in (0, 1)
        for game in ("pong", "ms-pacman")
        for n in (1, 3)
    ]
    assert [(job.config.seed, job.config.recipe.n_step) for job in jobs[3:5]] == [(0, 3), (1, 1)]
    assert len(plan_sweep(["Atari-5"], seeds=1)) == 5


@pytest.mark.parametrize(
    ("games", "options", "message"),
    [
        ([], {}, "at least one game"),
        (["pong", "brekout"], {}, "Did you mean breakout"),
        (["pong", "PongNoFrameskip-v4"], {}, "share the directory"),
        (["pong"], {"varied": [("gamma", "0.9,2")]}, "gamma can't be '2'"),
        (["pong"], {"varied": [("replay_size", "100,000")]}, "ambiguous"),
        (["pong"], {"varied": [("gamma", "0.9")], "settings": {"gamma": "1"}}, "set and varied"),
    ],
)
def test_plan_sweep_rejects_invalid_grid(games, options, message):
    with pytest.raises(QcadeError, match=message):
        plan_sweep(games, seeds=1, **options)


def test_is_finished_rejects_different_run(tmp_path):
    (job,) = plan_sweep(["CartPole-v1"], seeds=1, frames="300", episodes=1)
    assert not is_finished(job, tmp_path)
    run_job(job, tmp_path, device="cpu")
    assert is_finished(job, tmp_path)
    (other,) = plan_sweep(["CartPole-v1"], seeds=1, frames="300", settings={"gamma": "0.5"})
    with pytest.raises(QcadeError, match=r"other settings: gamma \(0.99, not 0.5\)"):
        is_finished(other, tmp_path)


@pytest.mark.parametrize("settings", [{"replay-size": "100k"}, {" Replay_Size": "100k"}, {}])
def test_is_finished_compares_given_replay_size(tmp_path, settings):
    def plan_job(settings):
        return plan_sweep(["CartPole-v1"], seeds=1, frames="100", episodes=1, settings=settings)[0]

    run_job(plan_job({"replay_size": "5000"}), tmp_path, device="cpu")
    assert is_finished(plan_job({"replay-size": "5k"}), tmp_path)
    with pytest.raises(ConfigError, match="other settings: replay_size"):
        is_finished(plan_job(settings), tmp_path)


def test_is_finished_accepts_replay_size_fitted_to_machine(tmp_path):
    (job,) = plan_sweep(["CartPole-v1"], seeds=1, frames="100", episodes=1)
    run_job(job, tmp_path, device="cpu")
    run = RunDirectory(tmp_path)
    run.write_config(
        replace(job.config, recipe=job.config.recipe.with_settings({"replay_size": 5000}))
    )
    assert is_finished(job, tmp_path)


def test_is_finished_accepts_sizes_scaled_to_gpu(tmp_path):
    (job,) = plan_sweep(["pong"], seeds=1, frames="1M", settings={"replay_size": "6400"})
    run, gpu = RunDirectory(tmp_path), Hardware(torch.device("cuda"), bf16=True, cores=16)
    config = job.plan_config(gpu)
    assert config.recipe.envs != job.config.recipe.envs and config.recipe.replay_size == 6400
    run.write_config(config)
    run.lock.touch()
    run.sweep_settings.write_text('{"replay_size": "6400"}')
    assert not is_finished(job, tmp_path), "the run is recognised, and has no evaluation yet"
    for settings in ({"replay_size": "3200"}, {}, {"replay_size": "6400", "envs": "32"}):
        with pytest.raises(ConfigError, match=r"other settings: (replay_size|envs) \([^()]*\)\."):
            is_finished(plan_sweep(["pong"], seeds=1, frames="1M", settings=settings)[0], tmp_path)


def test_allocate_slots_estimates_memory_from_scaled_sizes(monkeypatch):
    gpu = Hardware(torch.device("cuda:0"), bf16=True, cores=16)
    monkeypatch.setattr(local, "choose_hardware", lambda *_, **__: gpu)
    monkeypatch.setattr(
        local, "count_runs_that_fit", lambda config: 2 if config.recipe.env_groups == 2 else 9
    )
    jobs = plan_sweep(["pong"], seeds=8, frames="10M")
    assert local.allocate_slots(jobs, "cuda:0", None) == [("cuda:0", 8)] * 2


def test_sweep_observation_is_part_of_identity(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Catch-v0", "toys:Catch")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    def plan_job(observation):
        options = {"frames": "40", "episodes": 1, "observation": observation}
        return plan_sweep([spec.id], seeds=1, **options)[0]

    run_job(plan_job("vector"), tmp_path, device="cpu")
    assert qcade.load(tmp_path).env_config.frame_shape == (15,)
    with pytest.raises(ConfigError, match=r"observation \(vector, not image\)"):
        is_finished(plan_job("auto"), tmp_path)


def test_run_job_evaluates_on_own_device_and_cores(tmp_path, monkeypatch):
    spy = Mock(wraps=qcade.evaluate)
    monkeypatch.setattr("qcade.agent.sweeps.job.evaluate", spy)
    (job,) = plan_sweep(["CartPole-v1"], seeds=1, frames="100", episodes=1)
    run_job(job, tmp_path, device="cpu", threads=1)
    assert spy.call_args.kwargs == {"device": "cpu", "threads": 1}


def test_sweep_continues_after_failure_and_skips_finished(tmp_path):
    (tmp_path / "crashing.py").write_text(
        "import gymnasium\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Crashing(CartPoleEnv):\n"
        "    def step(self, action):\n"
        "        raise RuntimeError('the pole snapped')\n"
        "gymnasium.register('Crashing-v0', Crashing)\n"
    )
    arguments = ["sweep", "crashing:Crashing-v0", "CartPole-v1", "--seeds", 1, "--frames", 500]
    arguments += ["--episodes", 2, "--out", tmp_path / "sweep"]
    for pending_count in (2, 1):
        process = start(*arguments, cwd=tmp_path)
        output, errors = process.communicate()
        assert process.returncode == 1
        assert f"{pending_count} of 2 runs to do" in errors and "1 of 2 runs failed" in errors
        assert "the pole snapped" in errors and "Traceback" not in errors
        assert output.startswith(f"{CARTPOLE}: ")


def test_sweep_resumes_after_interrupt(tmp_path):
    arguments = ["sweep", "CartPole-v1", "--seeds", 1, "--minutes", 0.25, "--episodes", 1]
    run = RunDirectory(tmp_path / CARTPOLE)
    process = start(*arguments, "--out", tmp_path)
    wait_until(run.model.exists, process)
    process.send_signal(signal.SIGINT)
    assert "The same command continues" in process.communicate()[1]
    before = read_metrics(run.path)
    assert before[-1]["progress"] < 1 and load_evaluation(run) is None

    process = start(*arguments, "--out", tmp_path)
    assert process.wait() == 0, process.communicate()
    after = read_metrics(run.path)
    assert after[: len(before)] == before and after[-1]["progress"] == 1
    assert load_evaluation(run).trained_frames == after[-1]["frames"]


def test_mirror_transfers_only_changes(tmp_path):
    source_path, destination_path = tmp_path / "source", tmp_path / "destination"
    (source_path / "resume").mkdir(parents=True)
    for name in ("kept", "resume/dropped", "training.lock"):
        (source_path / name).write_text(name)
    source, destination = DirectoryMirror(source_path), DirectoryMirror(destination_path)
    destination.apply_changes(source.collect_changes())
    (source_path / "resume/dropped").rename(source_path / "added")
    changes = source.collect_changes()
    assert changes == ({"added": b"resume/dropped"}, ["resume/dropped"])
    destination.apply_changes(changes)
    assert {path.name for path in destination_path.rglob("*") if path.is_file()} == {
        "kept",
        "added",
    }


@pytest.mark.parametrize("address", ["auto", "ray://127.0.0.1:10001"])
def test_ray_client_address_is_rejected(tmp_path, monkeypatch, address):
    from qcade.agent.sweeps.cluster import run_on_cluster

    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("connected"))
    with pytest.raises(ConfigError, match="Ray's client"):
        list(run_on_cluster([], tmp_path, address, "cpu", None, pytest.fail))


def test_ray_sweep_survives_node_failure(tmp_path, monkeypatch):
    from ray.cluster_utils import Cluster

    # Even with usage reports off, this server asks cloud metadata addresses where it is running.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on loopback.
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray writes a token in HOME.
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
    try:
        worker = cluster.add_node(**node)
        arguments = ["sweep", "pong", "--seeds", 2, "--minutes", 0.2, "--episodes", 1]
        arguments += [*SMALL_OPTIONS, "--checkpoint-seconds", 1]
        # The nodes can't import this file.
        loss = (
            f"{shutil.copy(ROOT / 'examples/expected_sarsa.py', tmp_path / 'own.py')}:compute_loss"
        )
        process = start(*arguments, "--loss", loss, "--out", tmp_path, "--ray", cluster.address)
        runs = [
            RunDirectory(tmp_path / f"pong/fast,loss=compute_loss/seed-{seed}") for seed in (0, 1)
        ]
        wait_until(lambda: all(run.model.exists() for run in runs), process)
        logs = [read_metrics(run.path) for run in runs]
        cluster.remove_node(worker, allow_graceful=False)
        _, errors = process.communicate(timeout=240)
    finally:
        cluster.shutdown()
    assert process.returncode == 0, errors
    assert errors.count("Started") == 3
    for run, log in zip(runs, logs, strict=True):
        assert read_metrics(run.path)[: len(log)] == log
        assert load_evaluation(run).trained_seconds >= 12


def test_plan_sweep_varies_sticky_and_env_args():
    jobs = plan_sweep(["pong"], seeds=1, varied=[("sticky", "0,0.25"), ("env.mode", [0, 1])])
    assert [
        (job.name, job.config.environment.sticky, job.config.environment.env_args) for job in jobs
    ] == [
        (f"pong/fast,mode={mode},sticky={sticky}/seed-0", sticky, {"mode": 1} if mode else {})
        for sticky in (0, 0.25)
        for mode in (0, 1)
    ]


def test_atari100k_names_26_games():
    assert len(set(GAME_SETS["atari100k"]) & set(GAME_SETS["atari57"])) == 26


SCRIPT_WITHOUT_MAIN_GUARD = """
import gymnasium, qcade

def compute_loss(batch, online, target):
    return (online.q_values(batch.observations) - 1).square().mean(1)

def make_env(max_episode_steps):
    return gymnasium.make("CartPole-v1", max_episode_steps=max_episode_steps)

vary = {"env.max_episode_steps": [3, 5]}
options = {"frames": 300, "eval_every": 100, "out": "s", "quiet": True}
results = qcade.sweep(make_env, seeds=1, vary=vary, loss=compute_loss, **options)
qcade.report("s", ["s.csv", "s.html"])
print({name: result.mean for name, result in results.items()})
"""


def test_python_sweep_and_report_with_user_code(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert ast.literal_eval(result.stdout) == {
        f"make_env/fast,max_episode_steps={limit},loss=compute_loss/seed-0": limit
        for limit in (3, 5)
    }
    rows = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    assert [row["env_args.max_episode_steps"] for row in rows] == ["3", "5"]
