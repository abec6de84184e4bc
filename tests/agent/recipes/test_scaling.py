import pytest
import torch

import qcade
from qcade.agent.devices import hardware
from qcade.agent.devices.hardware import Hardware
from qcade.agent.recipes.catalogue import FAST, RECIPES
from qcade.agent.recipes.scaling import SCALED_SETTINGS
from qcade.agent.runs.config import Budget
from qcade.agent.runs.directory import RunDirectory
from qcade.agent.runs.planning import plan_run


def plan_recipe(device, cores, budget=None, name="fast", game="pong", **settings):
    machine = Hardware(torch.device(device), bf16=False, cores=cores)
    return plan_run(game, name, budget=budget, settings=settings, hardware=machine)[0].recipe


@pytest.mark.parametrize(
    ("device", "cores", "expected"),
    [
        ("cpu", 2, (32, 1, 64)),
        ("cpu", 10, (64, 1, 128)),
        ("mps", 10, (64, 1, 128)),
        ("cuda", 2, (64, 2, 256)),
        ("cuda", 16, (120, 2, 256)),
        ("cuda", 32, (248, 2, 256)),
        ("cuda", 128, (256, 2, 256)),
    ],
)
def test_sizes_follow_machine(device, cores, expected):
    recipe = plan_recipe(device, cores)
    assert (recipe.envs, recipe.env_groups, recipe.batch_size) == expected
    assert {change.split("=")[0] for change in recipe.list_differences(FAST)} <= set(
        SCALED_SETTINGS
    )


@pytest.mark.parametrize(
    ("device", "expected"),
    [("cpu", ("pooled", 48, 5)), ("mps", ("pooled", 48, 5)), ("cuda", ("resnet", 64, 3))],
)
def test_network_follows_device(device, expected):
    recipe = plan_recipe(device, 16)
    assert (recipe.torso, recipe.frame_size, recipe.n_step) == expected
    assert recipe.batch_size == recipe.update_period_frames


def test_sizes_follow_budget():
    short, long = (plan_recipe("cuda", 16, Budget(frames)) for frames in (1_000_000, 16_000_000))
    assert (short.envs, short.replay_size, short.muon_rate) == (62, 500_000, 0.0175)
    assert (long.envs, long.replay_size, long.muon_rate) == (120, 1_600_000, 0.0044)


def test_small_cpu_increases_sizes_for_long_budget():
    budgets = (Budget(4_000_000), Budget(5_000_000), Budget(seconds=900.0))
    recipes = [plan_recipe("cpu", 2, budget) for budget in budgets]
    assert [(recipe.envs, recipe.batch_size, recipe.torso) for recipe in recipes] == [
        (32, 64, "small"),
        (64, 128, "pooled"),
        (64, 128, "pooled"),
    ]


@pytest.mark.parametrize("device", ["cpu", "mps"])
@pytest.mark.parametrize(
    ("frames", "expected"),
    [(100_000, (0.035, 0.04)), (4_000_000, (0.0175, 0.02)), (200_000_000, (0.0088, 0.01))],
)
def test_muon_settings_follow_frame_budget(device, frames, expected):
    recipe = plan_recipe(device, 2, Budget(frames))
    assert (recipe.muon_rate, recipe.muon_decay) == expected


@pytest.mark.parametrize(
    ("frames", "expected"),
    [(100_000, (0.0175, 0.04)), (4_000_000, (0.0088, 0.02)), (200_000_000, (0.0044, 0.01))],
)
def test_cuda_halves_muon_rate_only(frames, expected):
    recipe = plan_recipe("cuda", 2, Budget(frames))
    assert (recipe.muon_rate, recipe.muon_decay) == expected


def test_muon_rate_follows_shorter_of_two_budgets():
    hour, capped = (plan_recipe("cpu", 2, Budget(frames, 3600.0)) for frames in (None, 1_000_000))
    assert (hour.muon_rate, capped.muon_rate) == (0.0088, FAST.muon_rate)


def test_explicit_settings_override_rule():
    recipe = plan_recipe("cuda", 16, envs=1, replay_size=99)
    assert (recipe.envs, recipe.env_groups, recipe.replay_size) == (1, 1, 99)


def test_only_fast_on_atari_is_scaled():
    assert plan_recipe("cuda", 16, name="baseline") == RECIPES["baseline"].recipe
    assert plan_recipe("cuda", 16, game="CartPole-v1") == plan_recipe("cpu", 2, game="CartPole-v1")


def test_chosen_sizes_are_printed_and_kept_on_resume(tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(hardware, "count_usable_cores", lambda: 8)
        settings = {"envs": 2, "replay_size": 1000}
        qcade.train("pong", frames=4, out=tmp_path, device="cpu", settings=settings)
    assert "batch_size=128" in capsys.readouterr().err
    qcade.resume(tmp_path, frames=600, device="cpu", threads=1, quiet=True)
    assert RunDirectory(tmp_path).read_config().recipe.batch_size == 128
