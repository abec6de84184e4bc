import json
import os
import re
import shutil
import subprocess
from functools import cache

import av
import gymnasium
import numpy as np
import pygame
import pytest
import torch
from gymnasium import spaces
from runs import wait_until

from qcade.agent.inference.agent import Agent
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.sources import limit_to_one_thread
from qcade.viewer.playback.step_record import EpisodeId

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr "
    "--autoplay-policy=no-user-gesture-required"
)
# A small network keeps the tests fast, whatever the size of the default recipe's.
SMALL_NETWORK = {"torso": "nature", "width": 1, "hidden": 32, "frame_size": 48}


class QuadrantEnv(gymnasium.Env):
    """Red top left, green top right, blue bottom left: any flip or channel swap changes it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012
    render_mode = "rgb_array"
    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)
    POSITIONS = ((0.25, 0.25), (0.75, 0.25), (0.25, 0.75))
    COLORS = ((230, 30, 20), (20, 200, 60), (30, 40, 220))

    def __init__(self, failing_step=None, convert_frame=lambda frame: frame):
        self.failing_step, self.convert_frame, self.step_count = failing_step, convert_frame, 0

    def get_action_meanings(self):
        return ["=HYPERLINK(1)", "+1"]

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.step_count += 1
        if self.step_count == self.failing_step:
            raise RuntimeError("broken")
        return np.zeros(2, np.float32), 0.0, False, False, {}

    def render(self):
        frame = np.zeros((60, 80, 3), np.uint8)
        frame[:30, :40], frame[:30, 40:], frame[30:, :40] = self.COLORS
        return self.convert_frame(frame)

    @classmethod
    def assert_colors(cls, image, tolerance=0):
        height, width = image.shape[:2]
        for (x, y), expected in zip(cls.POSITIONS, cls.COLORS, strict=True):
            actual = image[int(y * height), int(x * width), :3].astype(int)
            assert np.abs(actual - expected).max() <= tolerance, (actual, expected)


class ScriptedEnv(gymnasium.Env):
    """240 steps at 15 per second, with events at known steps for `scripted_agent`."""

    metadata = {"render_fps": 15}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)
    DECISIVE_STEPS = (40, 41, 42, 200)
    SURPRISE_STEP, LIFE_LOST_STEP, LENGTH = 90, 140, 240

    def reset(self, *, seed=None, options=None):
        self.step_index = 0
        return self._get_observation(), {"lives": 2}

    def step(self, action):
        self.step_index += 1
        reward = float(self.step_index == self.SURPRISE_STEP) - float(action) / 4
        info = {"lives": 2 - (self.step_index >= self.LIFE_LOST_STEP)}
        return self._get_observation(), reward, self.step_index == self.LENGTH, False, info

    def _get_observation(self):
        return np.array([0, -1 if self.step_index in self.DECISIVE_STEPS else -0.05], np.float32)


class IdentityQFunction:
    """A `QFunction` that is not an `Agent`. Its Q-values are the observation."""

    distributional = False
    input_mean = np.zeros(2)

    def __init__(self, agent):
        self.env_factory, self.env_config = agent.env_factory, agent.env_config
        self.objective, self.history = agent.objective, agent.history

    def q_values(self, observation):
        return np.array(observation)

    def returns(self, observation):
        return self.q_values(observation)[:, None], np.ones((2, 1))

    def compute_advantage_gradient(self, observation, action):
        return np.eye(2)[action] - 0.5

    def copy_to(self, device):
        return self


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    with limit_to_one_thread():
        yield


@pytest.fixture(scope="session")
def quadrant_env():
    return QuadrantEnv


@pytest.fixture(scope="session")
def scripted_env():
    return ScriptedEnv


@pytest.fixture(scope="session")
def scripted_agent():
    return IdentityQFunction(Agent.untrained(ScriptedEnv, gamma=0.9))


@pytest.fixture(scope="session")
def get_agent():
    """An untrained agent, shared between tests."""

    @cache
    def get_agent(game, **settings):
        is_atari = isinstance(game, str) and "-v" not in game
        return Agent.untrained(game, **(SMALL_NETWORK if is_atari else {}) | settings)

    return get_agent


@pytest.fixture(scope="session")
def make_constant_agent(get_agent):
    """An agent whose Q-values are the same in every state."""

    def make_constant_agent(game, q_values, **settings):
        head = {"head": "scalar", "dueling": False, "munchausen": False}
        agent = get_agent.__wrapped__(game, **head | settings)
        agent.network.head.actions.weight.zero_()
        agent.network.head.actions.bias.copy_(torch.tensor(q_values))
        return agent

    return make_constant_agent


@pytest.fixture(scope="session")
def make_playback():
    def make_playback(agent, step_count=0, seed=0, **options):
        label = "an agent with a label that is far too long for a column"
        playback = Playback(agent, EpisodeId(seed), label, **options)
        for _ in range(step_count):
            playback.step()
        return playback

    return make_playback


@pytest.fixture(scope="session")
def decode_video():
    def decode_video(path):
        with av.open(f"file:{path}") as video:
            return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]

    return decode_video


@pytest.fixture(scope="session")
def pong_model_path(get_agent, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "pong.safetensors"
    get_agent("pong").save(path)
    return path


@pytest.fixture
def run_in_chromium(tmp_path):
    """Opens `html`, and returns the result of `script`, which is an async function's body."""
    if not shutil.which("chromium"):
        pytest.skip("requires chromium")

    def run_in_chromium(html, script):
        page, log = tmp_path / "test-page.html", tmp_path / "chromium.log"
        page.write_text(
            f"{html}<script>(async () => {{{script}}})().catch(error => error.stack)"
            '.then(result => console.log("RESULT " + JSON.stringify(result) + " END"))</script>',
            "utf-8",
        )
        flags = CHROMIUM_FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0)
        command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as browser:
            try:
                wait_until(lambda: " END" in log.read_text("utf-8", "replace"), browser)
            finally:
                browser.terminate()
        return json.loads(re.search("RESULT (.*) END", log.read_text("utf-8"))[1])

    return run_in_chromium


@pytest.fixture(scope="session")
def virtual_display():
    if not all(map(shutil.which, ("Xvfb", "xdotool"))):
        pytest.skip("requires Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x900x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        pygame.display.quit()  # Xlib exits a process whose server has gone.
        server.terminate()


@pytest.fixture
def display(virtual_display, monkeypatch):
    monkeypatch.setenv("DISPLAY", virtual_display)
    monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


@pytest.fixture
def no_display(monkeypatch):
    for name in [name for name in os.environ if name.endswith("DISPLAY")]:
        monkeypatch.delenv(name)
    # macOS and Windows always have a display, and a Linux console may have one too.
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
