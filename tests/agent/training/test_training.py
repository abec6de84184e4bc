import importlib
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation
from runs import FIXTURES, SMALL, have_same_weights, read_metrics, train_small_run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import ONE_CORE

import qcade
from qcade.agent.learning.metrics import LearnerMetrics
from qcade.agent.runs.config import Budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.metrics import MetricsRecord
from qcade.agent.runs.planning import plan_run
from qcade.agent.training import runner as run_module
from qcade.agent.training.builder import build_trainer
from qcade.agent.training.state import TrainingState


def test_weights_are_independent_of_observers(tmp_path, monkeypatch):
    plain = train_small_run(tmp_path / "a", seed=3)
    assert not have_same_weights(plain, train_small_run(tmp_path / "b", seed=4))
    monkeypatch.setattr(run_module, "METRICS_SECONDS", 0.01)
    torch.manual_seed(99)
    observed = train_small_run(
        tmp_path / "c",
        seed=3,
        checkpoint_seconds=0.05,
        on_start=lambda run: qcade.evaluate(run, episodes=1),
    )
    assert have_same_weights(plain, observed)
    assert not have_same_weights(
        plain, qcade.load(RunDirectory(tmp_path / "a").list_snapshots()[0])
    )


def test_run_directory_contents(tmp_path):
    agent = train_small_run(tmp_path, "CartPole-v1", frames=600)
    directory, last = RunDirectory(tmp_path), read_metrics(tmp_path)[-1]
    assert json.loads(directory.config.read_text())["version"] == 2
    assert last["frames"] == agent.history.frames >= 600
    assert sum(len(line["scores"]) for line in read_metrics(tmp_path)) == last["games"] > 0
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Scalars("train/score")[-1].value == pytest.approx(last["score"])
    assert events.Scalars("train/loss")[-1].step == last["frames"]
    assert have_same_weights(agent, qcade.load(directory.best))
    assert have_same_weights(agent, qcade.load(directory.list_snapshots()[-1]))


def test_schedules_follow_time_budget(tmp_path):
    # A process's first optimizer imports this, which can take the whole budget.
    importlib.import_module("torch._dynamo")
    settings = SMALL | {"exploration_frames": "1B", "warmup_frames": 10}
    qcade.train("CartPole-v1", minutes=0.05, out=tmp_path, settings=settings, quiet=True)
    last = read_metrics(tmp_path)[-1]
    assert last["seconds"] >= 3
    assert last["epsilon"] == pytest.approx(0.01)


def test_only_default_warmup_shrinks():
    assert plan_run("pong", budget=Budget(4_000))[0].recipe.warmup_frames == 1_000
    config, _ = plan_run("pong", budget=Budget(4_000), settings={"warmup-frames": "3k"})
    assert config.recipe.warmup_frames == 3_000


@pytest.mark.parametrize(("settings", "expected"), [({}, 10), ({"warmup_frames": 2_000}, 0)])
def test_default_warmup_ends_within_time_budget(settings, expected):
    """At 15 frames a second, the default two minutes are shorter than the default warm-up."""
    config, _ = plan_run("CartPole-v1", settings=settings)
    schedules, state = build_trainer(config, ONE_CORE).schedules, TrainingState()
    for state.frames in range(450 + 161):
        state.seconds = state.frames / 15
        schedules.advance_epsilon(state)
    assert max(schedules.count_due_updates(state), 0) == expected


def test_train_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = train_small_run(None, "CartPole-v1", frames=300)
    train_small_run(None, "CartPole-v1", frames=300, seed=1)
    with pytest.raises(qcade.QcadeError, match="qcade resume"):
        train_small_run("runs/cartpole-v1", "CartPole-v1")
    assert have_same_weights(first, qcade.load("runs/cartpole-v1"))
    assert qcade.load("runs/cartpole-v1-2").history.seed == 1
    (tmp_path / "notes.txt").write_text("mine")
    for existing in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(qcade.QcadeError, match="not an empty"):
            train_small_run(existing, "CartPole-v1")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_train_preserves_torch_state(tmp_path, request):
    torch.set_num_threads(2)
    request.addfinalizer(lambda: torch.set_num_threads(1))
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    train_small_run(tmp_path, "CartPole-v1", frames=300)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_constant_output_warning(tmp_path, capsys):
    def make_constant_env():
        return TransformObservation(gymnasium.make("CartPole-v1"), np.zeros_like, None)

    for name, game in (("blind", make_constant_env), ("seeing", "CartPole-v1")):
        settings = {"update_period_frames": 1}
        train_small_run(tmp_path / name, game, frames=800, settings=settings, quiet=False)
        errors = capsys.readouterr().err
        assert ("ignoring its input" in errors) == (name == "blind")
        assert "or layer_norm" not in errors, "the recipe already has it"


@pytest.mark.parametrize("q_values", [torch.eye(2), torch.tensor([[1.0, 0.0]] * 2)])
def test_perfect_agent_gets_no_warning(q_values):
    metrics = LearnerMetrics(torch.device("cpu"))
    is_constant = torch.equal(*q_values)
    metrics.add_update(torch.tensor(0.0 if is_constant else 0.1), q_values)
    record = dict.fromkeys(MetricsRecord.__struct_fields__, 1000)
    assert not MetricsRecord(**record | metrics.read_summary(1)._asdict()).ignores_input


@pytest.mark.parametrize("value", [{1: 2}, [1], object(), b"1", 1j], ids=lambda x: type(x).__name__)
@pytest.mark.parametrize("name", ["train", "resume", "evaluate", "load"])
def test_wrong_argument_type_error(name, value, tmp_path):
    function = getattr(qcade, name)
    valid_arguments = {
        "train": {"game": "CartPole-v1", "frames": 10, "out": tmp_path},
        "resume": {"run": shutil.copytree(FIXTURES / "v1" / "nature-mlp", tmp_path / "run")},
        "evaluate": {"agent": tmp_path / "run"},
        "load": {"source": tmp_path / "run"},
    }[name]
    for parameter in inspect.signature(function).parameters.keys() - {"quiet"}:
        with pytest.raises(qcade.QcadeError) as error:
            function(**valid_arguments | {parameter: value})
        assert "not an empty" not in str(error.value), parameter


def test_training_imports_neither_pygame_nor_av(tmp_path):
    """On macOS each ships libraries that OpenCV ships too, and duplicates conflict."""
    program = (
        "import sys; from qcade.cli import app;"
        "app('train CartPole-v1 --frames 50 --out run --threads 1');"
        "app('eval run --episodes 1 --threads 1');"
        "assert not {'pygame', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)


def test_held_model_file_does_not_end_training_on_windows(tmp_path, monkeypatch):
    replace, held_names, denied_names = Path.replace, set(), []

    def replace_unless_held(source, destination):
        if destination.name in held_names:
            denied_names.append(destination.name)
            raise PermissionError(13, "Access is denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_held)
    for module in ("qcade.common.files", "qcade.agent.training.callbacks"):
        monkeypatch.setattr(f"{module}.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("qcade.common.files._REPLACE_TIMEOUT_SECONDS", -1)
    agent = train_small_run(
        tmp_path,
        "CartPole-v1",
        frames=300,
        on_start=lambda _: held_names.update(["model.safetensors", "best.safetensors"]),
        on_checkpoint=lambda _: held_names.clear(),
    )
    assert set(denied_names) == {"model.safetensors", "best.safetensors"}
    assert agent.history.frames >= 300
