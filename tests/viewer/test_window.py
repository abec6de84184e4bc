"""A real window under Xvfb, driven by real key presses and clicks."""

import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, closing

import av
import numpy as np
import psutil
import pygame
import pytest
from PIL import Image, ImageGrab
from runs import ROOT, SMALL_OPTIONS, start, wait_until

import qcade
from qcade.agent.runs.directory import RunDirectory, is_run
from qcade.viewer.options import View
from qcade.viewer.playback.rollouts import ROLLOUT_COUNT
from qcade.viewer.playback.step_record import ActionSource, EpisodeId
from qcade.viewer.window.bindings import BINDINGS
from qcade.viewer.window.keyboard import map_keys_to_action
from qcade.viewer.window.model_watcher import ModelWatcher
from qcade.viewer.window.sdl import poll_events
from qcade.viewer.window.window import Window

TIMEOUT_SECONDS = 60


def run_xdotool(*arguments):
    command = ["xdotool", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()


def list_window_ids():
    return run_xdotool("search", "--onlyvisible", "--class", ".")


def focus_window():
    window_id = list_window_ids()[0]
    run_xdotool("windowmove", window_id, 0, 0, "windowfocus", "--sync", window_id)


class WindowDriver:
    def __init__(self, window, playback, saved_paths):
        self.window, self.playback, self.saved_paths = window, playback, saved_paths
        self.controller, self.commands = window.controller, window.commands

    def run_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self.window.run(lambda: condition() or time.monotonic() > deadline)
        assert condition()

    def run_frames(self, frame_count):
        for _ in range(frame_count):
            self.window.tick()

    def send_input(self, *arguments):
        """Events arrive in order, so all have arrived once an unbound sentinel key has."""
        run_xdotool(*arguments)
        run_xdotool("key", "z")
        events, deadline = [], time.monotonic() + TIMEOUT_SECONDS
        while not any(event.type == pygame.KEYUP and event.key == pygame.K_z for event in events):
            assert time.monotonic() < deadline
            time.sleep(0.005)
            events += poll_events()
        for event in events:
            self.window.input_handler.handle_event(event, self.window.status_bar)
        self.window.tick()

    def press_keys(self, *keys):
        self.send_input("key", *keys)

    def click_bar(self, action, button=1):
        renderer = self.commands.renderer
        center = np.multiply(renderer.bars[0][action].hit_area.center, renderer.layout.scale)
        self.send_input("mousemove", *center.astype(int), "click", button)


@pytest.fixture
def open_driver(display, make_playback, tmp_path):
    with ExitStack() as stack:

        def open_driver(agent, size=(960, 540), **view_options):
            pygame.display.quit()  # An earlier test may have initialized SDL without a display.
            playback, saved_paths = make_playback(agent), []
            window = Window([playback], View(**view_options), size, tmp_path, saved_paths.append)
            stack.enter_context(closing(window))
            focus_window()
            return WindowDriver(window, playback, saved_paths)

        yield open_driver


def test_pause_step_and_speed_keys(open_driver, get_agent):
    driver = open_driver(get_agent("pong"))
    playback = driver.playback
    driver.run_frames(42)
    driver.press_keys("p")
    step = playback.record.step
    driver.run_frames(10)
    assert playback.record.step == step and not playback.is_mid_step
    driver.press_keys("period", "period", "period", "comma")
    assert playback.record.step == step + 2
    driver.press_keys("bracketright", "bracketright", "space")
    driver.run_frames(9)
    assert playback.record.step == step + 12
    driver.press_keys(*["bracketright"] * 5)
    assert driver.controller.format_status() == "▶ max speed" and playback.record.step > step + 12
    driver.press_keys(*["bracketleft"] * 9, "n")
    assert driver.controller.format_status() == "▶ ⅛×"
    assert (playback.record.episode, playback.record.step) == (EpisodeId(1), 0)


@pytest.mark.parametrize(("game", "layout", "actions"), [
    ("pong", "full", (2, 3)), ("seaquest", "overlay", (5, 13)),
])  # fmt: skip
def test_rewind_and_what_if(game, layout, actions, open_driver, get_agent):
    driver = open_driver(get_agent(game), layout=layout)
    playback = driver.playback
    playback.fast_forward(70)
    driver.press_keys("p")
    original = list(playback.history)
    driver.press_keys("BackSpace")
    record = playback.record
    assert record is original[-31]
    action = actions[record.action == actions[0]]
    driver.click_bar(action)
    assert playback.record.step == record.step and playback.future_step_count == 0
    assert playback.what_if.original.values == [item.value for item in original[-31:]]
    driver.run_until(lambda: len(playback.what_if.original.values) > 40)
    driver.press_keys("p")
    driver.run_frames(12)
    changed = playback.history[record.step]
    assert (changed.action, changed.action_source) == (action, ActionSource.WHAT_IF)


def test_event_jump_keys(open_driver, scripted_agent):
    driver, steps = open_driver(scripted_agent), []
    for key in ("i", "x", "shift+u", "shift+i", "i", "shift+x", "shift+x"):
        driver.press_keys(key)
        driver.run_until(lambda: not driver.controller.target_event)
        steps.append(driver.playback.record.step)
    assert steps == [40, 140, 90, 40, 200, 140, 140]
    assert driver.controller.paused and "no earlier lost life" in driver.commands.notice


def test_verify_key_runs_rollouts(open_driver, make_constant_agent):
    driver = open_driver(make_constant_agent("MountainCar-v0", [-2, -2, -2], gamma=0.5))
    driver.press_keys("v")
    expected = ((-2, 0, ROLLOUT_COUNT),) * 3
    driver.run_until(lambda: driver.commands.renderer.states[0].estimates == expected)
    driver.press_keys("v")
    assert driver.controller.paused and driver.commands.renderer.states[0].estimates is None


def test_timeline_drag(open_driver, get_agent):
    driver = open_driver(get_agent("pong"))
    driver.run_frames(160)
    timeline = driver.window.status_bar.get_timeline_rect()
    driver.send_input("mousemove", *timeline.center, "mousedown", 1)
    assert driver.controller.paused and driver.playback.record.step == 20
    driver.send_input("mousemove", timeline.left + timeline.width // 4, 100, "mouseup", 1)
    driver.send_input("mousemove", *timeline.midright)
    assert driver.playback.record.step == 10


def test_human_control(open_driver, make_constant_agent):
    driver = open_driver(make_constant_agent("breakout", [1.0, 0.5, 0.75, 0.0]))
    playback = driver.playback
    driver.press_keys("p", "Tab")
    start_index = playback.cursor
    driver.send_input("keydown", "Right")
    driver.press_keys("period", "period")
    driver.send_input("keyup", "Right")
    driver.press_keys("space", "period", "period", "Tab", "period")
    assert [record.action for record in playback.history][start_index:] == [2, 2, 1, 0, 0, 0]
    assert driver.controller.paused and playback.record.action_source == ActionSource.AGENT
    (badge, _), *_ = driver.commands.renderer.states[0].badges
    assert badge == "You: agreed 1 of 4, value given up 0.250 per decision"


@pytest.mark.parametrize(("game", "keys", "expected"), [
    ("seaquest", ["UP", "LEFT", "SPACE"], "UPLEFTFIRE"),
    ("seaquest", [], "NOOP"),
    ("pong", ["UP"], "RIGHT"),
    ("breakout", ["UP", "LEFT"], "LEFT"),
    ("pacman", ["SPACE"], "NOOP"),
    ("breakout", ["2"], "RIGHT"),
    ("CartPole-v1", ["RIGHT"], "1"),
])  # fmt: skip
def test_map_keys_to_action(game, keys, expected, get_agent):
    config, held_keys = get_agent(game).env_config, {getattr(pygame, f"K_{key}") for key in keys}
    assert config.action_names[map_keys_to_action(held_keys, config)] == expected


def test_view_keys_and_resize(open_driver, get_agent):
    driver = open_driver(get_agent("pong", head="quantile"))
    commands = driver.commands
    driver.click_bar(4, button=3)
    driver.press_keys("l", "d", "m", "question")
    assert commands.view == View("overlay", "absolute", saliency=True, saliency_action=4)
    assert commands.muted and commands.shows_help and commands.renderer.states[0].distribution
    driver.press_keys("Escape", "s", "l", "l", "d", "b")
    assert commands.is_open and commands.view == View(saliency_action=4, distributions=False)
    run_xdotool("windowsize", list_window_ids()[0], 701, 403)
    driver.run_until(lambda: commands.renderer.surface.get_width() == 701)
    driver.press_keys("q")
    assert not commands.is_open


def test_bindings_are_unique_and_documented():
    keys = [key for binding in BINDINGS for key in binding.handlers]
    manual = (ROOT / "docs/viewer.md").read_text("utf-8").replace("`", "")
    assert len(keys) == len(set(keys))
    for binding in BINDINGS:
        assert f"| {binding.label} | {binding.description} |" in manual


def test_colors_on_screen_and_in_screenshot(open_driver, quadrant_env, get_agent):
    driver = open_driver(get_agent(quadrant_env), (640, 540), layout="game")
    driver.press_keys("c")
    quadrant_env.assert_colors(np.array(Image.open(driver.saved_paths[0])))
    driver.run_until(lambda: ImageGrab.grab((0, 0, 640, 540)).getpixel((160, 135)) != (0, 0, 0))
    quadrant_env.assert_colors(np.array(ImageGrab.grab((0, 0, 640, 540))))


def test_record_key_omits_status_bar_and_help(open_driver, quadrant_env, get_agent, decode_video):
    driver = open_driver(get_agent(quadrant_env), (640, 519), layout="game")
    driver.press_keys("r", "m", "question")
    driver.press_keys("r")
    frame = decode_video(driver.saved_paths[0])[-1]
    expected = quadrant_env().render().repeat(8, 0).repeat(8, 1)
    assert frame.shape == expected.shape and np.abs(frame - expected.astype(int)).mean() < 3


def test_record_key_has_audio_and_survives_resize(open_driver, get_agent, decode_video):
    driver = open_driver(get_agent("pong"), (641, 400))
    driver.press_keys("r")
    driver.run_frames(280)
    run_xdotool("windowsize", list_window_ids()[0], 500, 500)
    driver.run_frames(20)
    driver.press_keys("r")
    frames = decode_video(driver.saved_paths[0])
    assert len(frames) == 302 and frames[-1].shape == (360, 640, 3)
    with av.open(driver.saved_paths[0]) as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(samples) / 48_000 == pytest.approx(302 / 60, abs=0.05) and samples.max() > 0.05


def test_watch_function_opens_window_and_restores_state(display, scripted_agent, tmp_path):
    def press_keys():
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not list_window_ids() and time.monotonic() < deadline:
            time.sleep(0.05)
        focus_window()
        run_xdotool("key", "c", "q")

    pygame.display.quit()
    environ, thread = dict(os.environ), threading.Thread(target=press_keys)
    thread.start()
    qcade.watch(
        scripted_agent, skip="0:02", episode=1, title="A title", size="640x399", out=tmp_path
    )
    thread.join()
    assert [Image.open(path).size for path in tmp_path.iterdir()] == [(640, 360)]
    assert dict(os.environ) == environ and not pygame.display.get_init()


@pytest.mark.parametrize("stop", ["quit", "terminate"])
def test_watch_command_finishes_recording(
    stop, display, get_agent, tmp_path, decode_video, request
):
    get_agent("CartPole-v1").save(tmp_path / "model")
    process = start("watch", "model", "--size", "640x360", "--out", "clips", cwd=tmp_path)
    request.addfinalizer(process.kill)
    wait_until(list_window_ids, process)
    focus_window()
    run_xdotool("key", "r")
    wait_until(
        lambda: any(path.stat().st_size > 5000 for path in tmp_path.glob("clips/*")), process
    )
    if stop == "quit":
        run_xdotool("key", "q")
    else:
        process.send_signal(signal.SIGTERM)
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    assert len(decode_video(tmp_path / stdout.removeprefix("Saved ").strip())) >= 60


def test_model_watcher_follows_run_and_closes_model_file(open_driver, tmp_path):
    run = RunDirectory(tmp_path / "run")
    training = start("train", "CartPole-v1", "--minutes=5", "--out", run.path, *SMALL_OPTIONS)
    try:
        wait_until(lambda: is_run(run.path) and run.model.exists(), training)
        driver = open_driver(qcade.load(run.path))
        frames = driver.playback.q_function.history.frames
        with closing(ModelWatcher(run, driver.playback)):
            driver.run_until(lambda: driver.playback.q_function.history.frames > frames)
            driver.press_keys("q")
        assert "learning" in driver.commands.renderer.layout.tiles[0].panels
        assert not driver.commands.is_open and run.is_training()
        # On Windows, an open or memory-mapped model could not be replaced.
        process = psutil.Process()
        held_files = [*process.open_files(), *getattr(process, "memory_maps", list)()]
        assert [file.path for file in held_files if str(run.model) in file.path] == []
    finally:
        training.kill()
        training.communicate()


def test_watch_without_display_suggests_record(no_display):
    process = start("watch", "pong")
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (1, "") and "qcade record" in stderr


def test_watch_without_agent_opens_picker(display):
    def list_widths():
        shapes = (run_xdotool("getwindowgeometry", "--shell", id_) for id_ in list_window_ids())
        return [line for shape in shapes for line in shape if line.startswith("WIDTH")]

    process = start("watch")
    try:
        wait_until(lambda: list_widths() == ["WIDTH=960"], process)
        focus_window()
        run_xdotool("key", "Return")
        wait_until(lambda: list_widths() == ["WIDTH=1280"], process)
    finally:
        process.terminate()
    assert "Traceback" not in process.communicate()[1]
