"""What a resume may change, and what it refuses."""

import json
import re
import shlex
import shutil
from functools import partial

import gymnasium
import pytest
from gymnasium import spaces
from runs import have_same_weights, read_metrics, train_small_run
from toys import Cliff, Cue

import qcade
from qcade.agent.recipes.recipe import Recipe
from qcade.agent.runs.config import Budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.training.schedules import Schedules
from qcade.agent.training.state import TrainingState
from qcade.cli import app


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished")
    train_small_run(path, "CartPole-v1", frames=400, settings={"priority_exponent": 0.5})
    return path


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def edit_config(run, key, value):
    config = section = json.loads((run / "config.json").read_text())
    *parents, name = key.split(".")
    for parent in parents:
        section = section[parent]
    section[name] = value
    (run / "config.json").write_text(json.dumps(config))


def assert_refused_unchanged(run, message, **options):
    before = {path: path.read_bytes() for path in run.rglob("*.*") if path.suffix != ".lock"}
    with pytest.raises(qcade.QcadeError, match=message):
        qcade.resume(run, frames=5_000, quiet=True, **options)
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_game_is_refused(run, tmp_path):
    assert_refused_unchanged(run, "trains on CartPole-v1.*names CartPole-v0", env="CartPole-v0")
    train_small_run(tmp_path / "pong", frames=40)
    assert_refused_unchanged(tmp_path / "pong", "Pong.*Space Invaders", env="space_invaders")
    train_small_run(tmp_path / "cue", partial(Cue, spaces.Discrete(4)), frames=40)
    assert_refused_unchanged(tmp_path / "cue", r"\(Cue\).*CartPole", env="CartPole-v1")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("recipe.update_period_frames", 64),
        ("recipe.gamma", 0.5),
        ("recipe.hidden", 32),
        ("recipe.replay_size", 400),
        ("recipe.optimizer", "sgd"),
        ("recipe.target_period_updates", 0),
        ("environment.game", "CartPole-v0"),
        ("architecture.input_gain", 2),
        ("seed", 1),
        ("frames", 9_000),
    ],
)
def test_inapplicable_edit_is_refused_by_key(run, key, value):
    edit_config(run, key, value)
    assert_refused_unchanged(run, rf"changes {key} \(|unknown field `{key}`")


def test_applicable_edits_take_effect(run):
    before = qcade.load(run)
    edit_config(run, "recipe.learning_rate", 1e-30)
    edit_config(run, "recipe.epsilon_final", 0.5)
    edit_config(run, "recipe.batch_size", 4)
    edit_config(run, "budget.frames", 600)
    assert have_same_weights(before, qcade.resume(run, quiet=True))
    last = read_metrics(run)[-1]
    assert (last["epsilon"], last["updates"]) == (0.5, 24)


@pytest.mark.parametrize("is_missing", [True, False])
def test_discard_replay(run, is_missing):
    segment = next(run.glob("resume/rows-*"))
    segment.unlink() if is_missing else segment.write_bytes(segment.read_bytes()[:-20])
    assert_refused_unchanged(run, "`discard_replay=True`")
    before, updates = qcade.load(run), read_metrics(run)[-1]["updates"]
    app(["resume", str(run), "--discard-replay", "--frames", "550"])
    assert have_same_weights(before, qcade.load(run)), "the buffer is still refilling"
    qcade.resume(run, frames=760, quiet=True)
    assert read_metrics(run)[-1]["updates"] == pytest.approx(updates + 160 / 16, abs=1)


def test_finished_run_redraws_curve(run):
    expected = (run / "curve.png").read_bytes()
    (run / "curve.png").unlink()
    qcade.resume(run)
    assert (run / "curve.png").read_bytes() == expected


def test_extension_raises_learning_rate_gradually(run):
    edit_config(run, "budget.frames", 1_200)
    qcade.resume(run, quiet=True)
    schedules, state = Schedules(Recipe(decay_share=0.5), Budget(3_000)), TrainingState(1_000)
    schedules.start_learning_rate_ramp(state, Budget(1_000))
    scales = []
    for state.frames in (1_000, 1_010, 1_250, 1_500, 2_250, 3_000):
        scales.append(schedules.get_learning_rate_scale(state))
    assert scales == pytest.approx([0.02, 0.04, 0.52, 1, 0.5, 0.02])
    header = RunDirectory(run).state.read_bytes()
    assert re.search(rb'ramp_start\\":\[0\.33\d+,0\.02\]', header)


def test_printed_resume_command_names_module(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("MyCliff-v0", Cliff)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with monkeypatch.context() as patch, pytest.raises(qcade.EnvError) as error:
        patch.setattr(Cliff, "step", lambda *_: 1 / 0)
        train_small_run(tmp_path / "my run", "toys:MyCliff-v0", frames=300)
    command = shlex.split(re.search("`qcade (resume .*)`", str(error.value))[1])
    assert command[-2:] == ["--env", "toys:MyCliff-v0"]
    app(command)
    assert read_metrics(tmp_path / "my run")[-1]["frames"] >= 300
