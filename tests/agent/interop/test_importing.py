"""Agents saved by the real Stable-Baselines3, and by CleanRL's network."""

import shutil
import zipfile

import ale_py
import cv2
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import wrappers
from msgspec.structs import replace
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn

import qcade
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.interop.exporting import export_agent
from qcade.agent.interop.importing import import_agent
from qcade.cli import app

gymnasium.register_envs(ale_py)


def make_sb3_env(name, stack=4, **wrapper):
    vector_env = make_atari_env(f"{name}NoFrameskip-v4", wrapper_kwargs={"noop_max": 0, **wrapper})
    return VecFrameStack(vector_env, stack)


def save_sb3(path, policy, env, **policy_kwargs):
    model = DQN(policy, env, buffer_size=10, gamma=0.9, seed=0, policy_kwargs=policy_kwargs)
    # Trained agents have large values, and a target network that differs from the online one.
    for weight in model.q_net.parameters():
        weight.data *= 3
    model.num_timesteps = 1000
    model.save(path)
    return model


def save_cleanrl(path, actions):
    model = nn.Module()
    model.network = nn.Sequential(
        *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, 1), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, actions)),
    )
    for weight in model.requires_grad_(False).parameters():
        weight *= 3
    torch.save(model.state_dict(), path)
    return model.network


def collect_observations(agent):
    env = agent.make_env()
    env.reset(seed=0)
    return np.stack([env.step(step_index % 2)[0] for step_index in range(8)])


@pytest.mark.parametrize(
    ("game", "policy", "make_env", "options"),
    [
        ("pong", "CnnPolicy", lambda: make_sb3_env("Pong"), {}),
        (
            "breakout",
            "CnnPolicy",
            lambda: make_sb3_env("Breakout", 2, screen_size=64),
            {"net_arch": [24], "features_extractor_kwargs": {"features_dim": 40}},
        ),
        ("CartPole-v1", "MlpPolicy", lambda: "CartPole-v1", {"activation_fn": nn.ReLU}),
    ],
    ids=["the zoo's", "other sizes", "mlp"],
)
def test_sb3_q_values_after_import_and_onnx_export(tmp_path, game, policy, make_env, options):
    model = save_sb3(tmp_path / "dqn.zip", policy, make_env(), **options)
    app(["import", str(tmp_path / "dqn.zip"), "--game", game, "-o", str(tmp_path / "model")])
    agent = qcade.load(tmp_path / "model")
    observations = collect_observations(agent)
    expected = model.q_net(torch.from_numpy(observations)).detach().numpy()
    np.testing.assert_allclose(agent.q_values(observations), expected, atol=1e-4, rtol=0)
    assert (agent.objective.gamma, agent.env_config.sticky) == (0.9, 0)
    assert agent.history.frames == 1000 * agent.env_config.frames_per_step

    export_agent(agent, tmp_path / "dqn.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "dqn.onnx")
    (exported,) = session.run(None, {"observations": observations})
    np.testing.assert_allclose(exported, expected, atol=1e-4, rtol=0)


def test_sb3_discrete_observations_are_one_hot(tmp_path):
    model = save_sb3(tmp_path / "dqn.zip", "MlpPolicy", "FrozenLake-v1")
    q_values = import_agent(tmp_path / "dqn.zip", "FrozenLake-v1").q_values(np.eye(16))
    np.testing.assert_allclose(q_values, model.q_net(torch.arange(16)).detach(), atol=1e-4)


def test_cleanrl_q_values_and_evaluation(tmp_path):
    network = save_cleanrl(tmp_path / "dqn", actions=4)
    agent = import_agent(tmp_path / "dqn", "breakout")
    observations = collect_observations(agent)
    expected = network(torch.from_numpy(observations) / 255)
    np.testing.assert_allclose(agent.q_values(observations), expected, atol=1e-4, rtol=0)
    assert qcade.evaluate(agent, episodes=1).truncated == 0


@pytest.mark.parametrize(
    ("game", "sticky", "expected"),
    [("pong", None, 0), ("ALE/Pong-v5", None, 0.25), ("PongNoFrameskip-v4", 0.1, 0.1)],
)
def test_import_sticky_default(tmp_path, game, sticky, expected):
    save_cleanrl(tmp_path / "dqn", actions=6)
    assert import_agent(tmp_path / "dqn", game, sticky).env_config.sticky == expected


@pytest.mark.parametrize(("name", "opening"), [("Freeway", []), ("SpaceInvaders", [1, 2])])
def test_observations_match_sb3_wrappers(tmp_path, name, opening):
    """In a game with FIRE, their reset plays an opening and then starts the stack afresh."""
    vector_env = make_sb3_env(name)
    save_sb3(tmp_path / "dqn.zip", "CnnPolicy", vector_env)
    env = import_agent(tmp_path / "dqn.zip", name).make_env()
    actual, expected = env.reset(seed=0, options={"noops": 0})[0], vector_env.reset()
    for action in opening:
        actual = env.step(action)[0]
    for step_index, action in enumerate(np.random.default_rng(0).integers(3, size=60)):
        shared = slice(-step_index - 1 if opening else 0, None)
        np.testing.assert_array_equal(actual[shared], expected[0].transpose(2, 0, 1)[shared])
        actual, expected = env.step(action)[0], vector_env.step([action])[0]


def convert_to_opencv_grey(env):
    """What GrayScaleObservation does in Gymnasium 0.29.1, which CleanRL pins."""
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    return wrappers.TransformObservation(env, lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), space)


@pytest.mark.parametrize("is_v1_import", [False, True])
def test_observations_match_cleanrl_wrappers(tmp_path, is_v1_import):
    save_cleanrl(tmp_path / "dqn", actions=6)
    config = import_agent(tmp_path / "dqn", "space_invaders").env_config
    env = EnvFactory(
        replace(config, preprocessing="cleanrl") if is_v1_import else config
    ).make_env()
    reference_env = MaxAndSkipEnv(gymnasium.make("SpaceInvadersNoFrameskip-v4"))
    convert_to_grey = wrappers.GrayscaleObservation if is_v1_import else convert_to_opencv_grey
    reference_env = convert_to_grey(wrappers.ResizeObservation(reference_env, (84, 84)))
    reference_env = wrappers.FrameStackObservation(reference_env, 4)
    actual, expected = env.reset(seed=0, options={"noops": 0})[0], reference_env.reset(seed=0)[0]
    for action in np.random.default_rng(0).integers(6, size=60):
        np.testing.assert_array_equal(actual, expected)
        actual, expected = env.step(action)[0], reference_env.step(action)[0]


def test_import_full_action_set(tmp_path):
    save_cleanrl(tmp_path / "dqn", actions=18)
    import_agent(tmp_path / "dqn", "pong").save(tmp_path / "model")
    agent = qcade.load(tmp_path / "model", env="pong")
    env = agent.make_env()
    reference_env = gymnasium.make("PongNoFrameskip-v4", full_action_space=True, frameskip=4)
    assert list(agent.action_names) == reference_env.unwrapped.get_action_meanings()
    env.reset(seed=0, options={"noops": 0})
    reference_env.reset(seed=0)
    for action in np.random.default_rng(0).integers(18, size=60):
        env.step(action)
        expected = reference_env.step(action)[0]
    np.testing.assert_array_equal(env._emulator.getScreenRGB(), expected)
    assert qcade.evaluate(agent, episodes=1, max_steps=20).frames == 80


def make_mlp_writer(**options):
    return lambda path: save_sb3(path, "MlpPolicy", "CartPole-v1", **options)


def make_cnn_writer(**options):
    return lambda path: save_sb3(path, "CnnPolicy", make_sb3_env("Pong"), **options)


def write_truncated(path):
    make_mlp_writer()(path)
    path.write_bytes(path.read_bytes()[:5000])


def write_invalid_json(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", "{not json")
        archive.writestr("policy.pth", "")


def write_unwrapped_cnn(path):
    save_sb3(path, "CnnPolicy", "PongNoFrameskip-v4", features_extractor_kwargs={"features_dim": 2})


@pytest.mark.parametrize(
    ("write", "game", "message"),
    [
        (make_mlp_writer(activation_fn=nn.Tanh), "CartPole-v1", "activation_fn=.*Tanh"),
        (make_mlp_writer(net_arch=[]), "CartPole-v1", "with a hidden layer"),
        (make_mlp_writer(), "Acrobot-v1", "has 2 actions, but Acrobot-v1 has 3"),
        (make_mlp_writer(), "pong", "takes vectors"),
        (lambda path: save_sb3(path, "MlpPolicy", "Acrobot-v1"), "MountainCar-v0", "don't fit"),
        (make_cnn_writer(normalize_images=False), "pong", "normalize_images=False"),
        (make_cnn_writer(), "CartPole-v1", "takes frames"),
        (write_unwrapped_cnn, "pong", "AtariWrapper"),
        (lambda path: PPO("MlpPolicy", "CartPole-v1").save(path), "CartPole-v1", "own DQN"),
        (lambda path: torch.save({"fc.weight": torch.ones(2, 2)}, path), "pong", "'fc.weight'"),
        (lambda path: torch.save({}, path), "pong", "neither the Nature network"),
        (lambda path: path.write_text("hello"), "pong", "plain state dict"),
        (write_truncated, "CartPole-v1", "plain state dict"),
        (write_invalid_json, "CartPole-v1", "damaged"),
        (lambda path: None, "pong", "No such file"),
    ],
)
def test_import_rejects_unsupported_model(tmp_path, write, game, message):
    write(tmp_path / "agent.zip")
    with pytest.raises(qcade.QcadeError, match=message):
        import_agent(tmp_path / "agent.zip", game)


def test_import_does_not_unpickle_objects(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save({"network.0.weight": MakesFile()}, tmp_path / "dqn")
    with pytest.raises(qcade.QcadeError, match="unpickles nothing else"):
        import_agent(tmp_path / "dqn", "pong")
    assert not (tmp_path / "made").exists()


def test_import_replaces_file_only_with_force(tmp_path):
    source = tmp_path / "dqn.zip"
    make_mlp_writer()(source)
    with pytest.raises(qcade.QcadeError, match="already exists"):
        app(["import", str(source), "--game", "CartPole-v1", "-o", str(source)])
    assert zipfile.is_zipfile(source)
    output = tmp_path / "agent.safetensors"
    output.touch()
    app(["import", str(source), "--game", "CartPole-v1", "-o", str(output), "--force"])
    assert qcade.load(output).env_config.game == "CartPole-v1"


def test_import_writes_onnx_for_onnx_suffix(tmp_path):
    model = save_sb3(tmp_path / "dqn.zip", "MlpPolicy", "CartPole-v1")
    output = tmp_path / "agent.onnx"
    app(["import", str(tmp_path / "dqn.zip"), "--game", "CartPole-v1", "-o", str(output)])
    observations = torch.ones(1, 4)
    session = onnxruntime.InferenceSession(output)
    (actual,) = session.run(None, {"observations": observations.numpy()})
    np.testing.assert_allclose(actual, model.q_net(observations).detach(), atol=1e-4)


def test_sb3_import_extracted_or_rezipped(tmp_path):
    model = save_sb3(tmp_path / "dqn.zip", "MlpPolicy", "CartPole-v1")
    expected = model.q_net(torch.ones(1, 4)).detach()
    shutil.unpack_archive(tmp_path / "dqn.zip", tmp_path / "parent/dqn")
    (tmp_path / "parent/__MACOSX/dqn").mkdir(parents=True)
    (tmp_path / "parent/__MACOSX/dqn/._policy.pth").touch()
    shutil.make_archive(tmp_path / "rezipped", "zip", tmp_path / "parent")
    for name in ("parent", "parent/dqn", "parent/dqn/policy.pth", "rezipped.zip"):
        agent = import_agent(tmp_path / name, "CartPole-v1")
        np.testing.assert_allclose(agent.q_values(np.ones((1, 4))), expected, atol=1e-4)
        assert agent.objective.gamma == 0.9

    shutil.copytree(tmp_path / "parent/dqn", tmp_path / "parent/other")
    with pytest.raises(qcade.FileError, match="holds 2 models"):
        import_agent(tmp_path / "parent", "CartPole-v1")
    (tmp_path / "parent/dqn/data").unlink()
    with pytest.raises(qcade.FileError, match="without the model's 'data' file"):
        import_agent(tmp_path / "parent/dqn/policy.pth", "CartPole-v1")
