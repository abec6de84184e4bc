import base64
import csv
import gc
import json
import os
import re
import signal
import subprocess
import sys
from functools import partial

import av
import numpy as np
import psutil
import pytest
from PIL import Image, ImageSequence
from runs import start, train_small_run, wait_until
from toys import Catch, Cliff

import qcade
from qcade.cli import app
from qcade.common.errors import ConfigError, FileError, QcadeError
from qcade.viewer import recording
from qcade.viewer.playback.sources import load_agents

SMALL = {"layout": "game", "size": (160, 210)}
requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals and limits")

# Plays each video, and samples the center of each quadrant.
SAMPLE_VIDEOS = """
return Promise.all(SOURCES.map(async src => {
  const video = Object.assign(document.createElement("video"), {src, muted: true});
  await video.play();
  while (video.currentTime < 0.5) await new Promise(resolve => setTimeout(resolve, 20));
  const {videoWidth: width, videoHeight: height} = video;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(video, 0, 0);
  const getPixel = (x, y) => [...context.getImageData(x * width, y * height, 1, 1).data];
  return [0.25, 0.75].map(y => [0.25, 0.75].map(x => getPixel(x, y)));
}));
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_trace(path):
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def interrupt_recording(model_path, path, signal_number):
    trace = path.with_suffix(".csv")
    process = start(
        "record",
        model_path,
        "-o",
        path,
        "--seconds=600",
        "--layout=game",
        "--trace",
        trace,
        "--force",
    )
    wait_until(lambda: trace.exists() and len(read_trace(trace)) > 60, process)
    process.send_signal(signal_number)
    return *process.communicate(), process.returncode


def test_mp4_format_and_duration(get_agent):
    qcade.record(get_agent("pong"), "minute.mp4", seconds="1:00", layout="game", size="161x211")
    with av.open("minute.mp4") as file:
        video, audio = file.streams.video[0], file.streams.audio[0]
        codec = video.codec_context
        assert (codec.name, codec.format.name) == ("h264", "yuv420p")
        assert (codec.width, codec.height, video.frames) == (160, 210, 3600)
        assert float(video.duration * video.time_base) == pytest.approx(60, abs=0.03)
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio)])
        assert len(samples) / audio.codec_context.rate == pytest.approx(60, abs=0.05)
    assert 0.05 < np.abs(samples).max() < 1 and abs(samples.mean()) < 0.002


def test_webm_has_all_frames_and_audio(get_agent, decode_video):
    video = qcade.record(get_agent("pong"), "a: b.WEBM", seconds=3, **SMALL)
    assert len(decode_video(video.path)) == 180
    with av.open(f"file:{video.path}") as file:
        seconds = sum(frame.samples / frame.rate for frame in file.decode(audio=0))
    assert seconds == pytest.approx(3, abs=0.05)


def test_gif_is_exact_and_deflickered(get_agent, make_playback):
    qcade.record(
        get_agent("pacman"), "a.gif", seconds=1, skip="0:10", layout="game", size=(640, 750)
    )
    playback, durations = make_playback(get_agent("pacman"), 150), []
    for frame in ImageSequence.Iterator(Image.open("a.gif")):
        assert np.array_equal(np.array(frame.convert("RGB"))[::3, ::4], playback.get_frame(True))
        assert not np.array_equal(playback.get_frame(True), playback.get_frame())
        durations.append(frame.info["duration"])
        playback.advance(2)
    assert sum(durations) == 1000 and min(durations) >= 20


@pytest.mark.parametrize(("suffix", "tolerance"), [("mp4", 4), ("webm", 4), ("gif", 0)])
def test_colors_and_orientation(suffix, tolerance, quadrant_env, get_agent, decode_video):
    qcade.record(get_agent(quadrant_env), f"a.{suffix}", seconds=0.2, layout="game")
    quadrant_env.assert_colors(decode_video(f"a.{suffix}")[-1], tolerance)


@pytest.mark.parametrize("divisor", [255.0, 1.0])
def test_float_frames_are_scaled(divisor, quadrant_env, get_agent, decode_video):
    agent = get_agent(partial(quadrant_env, convert_frame=lambda frame: frame / divisor))
    qcade.record(agent, "a.gif", seconds=0.1, layout="game")
    quadrant_env.assert_colors(decode_video("a.gif")[-1])


@pytest.mark.parametrize("game", ["CartPole-v1", Catch, Cliff])
def test_default_length_is_one_episode(game, get_agent, decode_video, monkeypatch):
    monkeypatch.setattr(recording, "_MAX_VIDEO_SECONDS", 3)
    video = qcade.record(get_agent(game), "a.mp4", size="640x360", trace="a.csv")
    assert len(decode_video(video.path)) == round(video.seconds * 60)
    terminated = [row["terminated"] for row in read_trace("a.csv")]
    assert "1" not in terminated[:-1] and (terminated[-1] == "1" or video.seconds == 3)


def test_default_gif_length_is_capped(quadrant_env, get_agent):
    assert qcade.record(get_agent(quadrant_env), "a.gif", **SMALL).seconds == 20


@pytest.mark.parametrize("game", ["space_invaders", "CartPole-v1"])
def test_episode_matches_evaluation(game, get_agent):
    evaluation = qcade.evaluate(get_agent(game), episodes=2, seed=7, device="cpu")
    step_count = 0
    for episode, score in enumerate(evaluation.scores):
        result = qcade.record(get_agent(game), trace="a.csv", seed=7, episode=episode)
        assert (result.scores, result.episode) == ((score,), episode)
        step_count += len(read_trace("a.csv"))
    assert step_count * get_agent(game).env_config.frames_per_step == evaluation.frames


@pytest.mark.parametrize("game", ["pong", "sir_lancelot", "double_dunk"])
def test_seeded_atari_env_matches_vectoriser(game, get_agent):
    env_factory, generator = get_agent(game).env_factory, np.random.default_rng(0)
    env, vector_env = env_factory.make_env(), env_factory.make_vector_env(1)
    for seed in generator.integers(2**31, size=2).tolist():
        observation, step = env.reset(seed=seed)[0], vector_env.reset([seed])
        for action in generator.integers(env.action_space.n, size=60):
            # ALE's resizing and OpenCV's round differently on ARM.
            assert np.abs(step.observations[0] - observation.astype(int)).max() <= 2
            vector_env.step_async(np.array([action]))
            observation, step = env.step(action)[0], vector_env.step_wait()


def test_episode_ignores_length_cap_and_does_not_continue(scripted_agent, monkeypatch):
    monkeypatch.setattr(recording, "_MAX_VIDEO_SECONDS", 1)
    for seconds in (None, 100):
        video = qcade.record(scripted_agent, "a.mp4", episode=0, skip=14, seconds=seconds, **SMALL)
        assert video.seconds == pytest.approx(3, abs=0.05)


def test_best_of_selects_highest_score(get_agent):
    agent = get_agent(Catch)
    scores = qcade.evaluate(agent, episodes=12, seed=3, device="cpu").scores
    result = qcade.record(agent, trace="a.csv", best_of=12, seed=3)
    assert (result.episode, result.scores) == (scores.index(1), (1,)) and min(scores) == -1


def test_highlights_contain_events(scripted_agent, scripted_env, decode_video):
    video = qcade.record(scripted_agent, "a.mp4", highlights=3, seconds=6, trace="a.csv", **SMALL)
    steps = [int(row["step"]) for row in read_trace("a.csv")]
    assert len(decode_video(video.path)) == 360 and steps == sorted(set(steps))
    assert {40, scripted_env.SURPRISE_STEP, scripted_env.LIFE_LOST_STEP} <= set(steps)
    assert len(steps) == pytest.approx(90, abs=3)


def test_highlights_replay_the_same_episode(get_agent):
    agent = get_agent("breakout")
    qcade.record(agent, trace="all.csv")
    qcade.record(agent, "a.mp4", highlights=2, seconds=2, trace="clips.csv", **SMALL)
    all_rows, clip_rows = read_trace("all.csv"), read_trace("clips.csv")
    assert len(clip_rows) == 30 and all(row == all_rows[int(row["step"])] for row in clip_rows)


def test_speed_changes_steps_per_second(get_agent):
    qcade.record(get_agent("pong"), "a.mp4", seconds=4, speed="1/4", trace="a.csv", **SMALL)
    with av.open("a.mp4") as file:
        assert (file.streams.video[0].frames, file.streams.audio) == (240, ())
    assert len(read_trace("a.csv")) == 15


def test_trace_values(get_agent, tmp_path):
    agent = get_agent("pong")
    qcade.record(agent, seconds=6, seed=4, trace="a.csv")
    rows, env, score = read_trace("a.csv"), agent.make_env(), 0
    observation, _ = env.reset(seed=4)
    assert [(row["seed"], int(row["step"])) for row in rows] == [("4", step) for step in range(90)]
    for row in rows:
        actual = np.array([row[f"q_{name}"] for name in agent.action_names], np.float32)
        assert np.array_equal(actual, agent.q_values(observation))
        observation, reward, *_ = env.step(int(row["action"]))
        score += reward
        assert (float(row["reward"]), float(row["score"])) == (reward, score)
    assert score != 0 and [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_trace_escapes_formulas(quadrant_env, make_constant_agent):
    qcade.record(
        make_constant_agent(quadrant_env, [-1, -2]), trace="a.csv", seconds=0.1, label="@cmd,x"
    )
    row = read_trace("a.csv")[0]
    assert (row["agent"], row["action_name"], row["q_+1"]) == ("'@cmd,x", "'=HYPERLINK(1)", "-2.0")


def test_side_by_side(get_agent, decode_video):
    agents = [get_agent("pong"), get_agent("breakout")]
    video = qcade.record(agents, "a.mp4", seconds=0.5, layout="game", trace="a.csv")
    left, right = np.hsplit(decode_video(video.path)[-1], 2)
    assert video.size == (1280, 630) and np.median(left) > 40 > np.median(right)
    assert {row["agent"] for row in read_trace("a.csv")} == {"agent 1", "agent 2"}


def test_progress_spans_first_snapshot_to_latest_weights(tmp_path, decode_video):
    train_small_run(tmp_path / "run")
    frames = [agent.q_function.history.frames for agent in load_agents("run", progress=True)]
    assert frames == sorted(set(frames)) and len(frames) > 1
    assert (frames[0], frames[-1]) == (0, qcade.load("run").history.frames)
    assert len(decode_video(qcade.record("run", "a.mp4", seconds=0.1, progress=True).path)) == 6


def test_recording_repr_html_embeds_video(get_agent):
    video = qcade.record(get_agent("pong"), "a.mp4", seconds=0.1, **SMALL)
    data = re.fullmatch(r'<video .*data:video/mp4;base64,(.*)"></video>', video._repr_html_())[1]
    assert base64.b64decode(data) == video.path.read_bytes()


@pytest.mark.parametrize(("options", "message"), [
    ({"path": "a.avi"}, "must end in"),
    ({"path": None}, "nothing to record"),
    ({"seconds": 0}, "above 0"),
    ({"seconds": float("inf")}, "seconds must be"),
    ({"skip": 17}, "skip is 17 s, but the episode ends after 16.0 s"),
    ({"seed": -1}, "seed must be"),
    ({"episode": -1}, "episode must be"),
    ({"episode": 1, "best_of": 2}, "only one"),
    ({"highlights": 0}, "highlights must be"),
    ({"speed": 0}, "speed must be"),
    ({"text_scale": 100}, "text_scale must be"),
    ({"panels": "bars,chart"}, "bars, meter, value"),
    ({"label": ["a", "b"]}, "got 2 for 1"),
    ({"size": "big"}, "WIDTHxHEIGHT"),
    ({"size": (10, 10)}, "WIDTHxHEIGHT"),
    ({"layout": "tall"}, "layout must be"),
    ({"trace": "a.mp4"}, ".csv"),
    ({"progress": True}, "run directory"),
    ({"agents": []}, "from 1 to"),
    ({"agents": "nothing"}, "not a run"),
    ({"path": "a.mp4/b.mp4"}, "Can't write"),
])  # fmt: skip
def test_invalid_argument_changes_nothing(options, message, scripted_agent, tmp_path):
    (tmp_path / "a.mp4").write_text("original")
    with pytest.raises(QcadeError, match=message):
        qcade.record(**{"agents": scripted_agent, "path": "a.mp4"} | options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.mp4": "original"}


@pytest.mark.parametrize("name", ["a.mp4", "a.html"])
def test_existing_files_are_replaced_only_on_success(name, quadrant_env, get_agent, tmp_path):
    paths = {tmp_path / name, tmp_path / "a.csv"}
    for path in paths:
        path.write_text("original")
    with pytest.raises(QcadeError, match="broken"):
        qcade.record(
            get_agent(partial(quadrant_env, failing_step=20)), name, trace="a.csv", **SMALL
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"] * 2
    qcade.record(get_agent(quadrant_env), name, seconds=0.5, trace="a.csv", **SMALL)
    assert set(tmp_path.iterdir()) == paths and all(path.stat().st_size > 100 for path in paths)


@pytest.mark.parametrize(
    ("option", "name"), [("-o", "a.mp4"), ("-o", "a.html"), ("--trace", "a.csv")]
)
def test_record_command_replaces_only_with_force(option, name, pong_model_path, tmp_path):
    (tmp_path / name).write_text("original")
    arguments = ["record", str(pong_model_path), option, name, "--seconds=0.1", "--size=160x160"]
    with pytest.raises(FileError, match="--force"):
        app(arguments)
    assert (tmp_path / name).read_text() == "original"
    app([*arguments, "--force"])
    assert (tmp_path / name).stat().st_size > 100


def test_record_command_rejects_skip_past_end(get_agent):
    get_agent("CartPole-v1").save("model")
    with pytest.raises(ConfigError, match="episode ends after"):
        app(["record", "model", "-o", "a.mp4", "--skip", "0:40", "--seconds", "1"])


def test_record_sets_no_environment_variable_and_imports_lazily(pong_model_path, no_display):
    script = f"""if True:
        import os, sys, gymnasium, qcade
        from qcade.commands.record import record
        def list_state():
            variables = [name for name in os.environ if name.startswith(("SDL_", "PYGAME_"))]
            print(variables + [name for name in ("pygame", "av") if name in sys.modules])
        del os.environ["SDL_VIDEODRIVER"]
        os.environ.pop("PYGAME_HIDE_SUPPORT_PROMPT", None)  # Gymnasium sets it on import.
        model = {str(pong_model_path)!r}
        qcade.record(model, trace="a.csv", seconds=0.1), list_state()
        qcade.watch, qcade.record(model, "a.gif", seconds=0.1), list_state()
        record(model, output="a.mp4", seconds="0.1"), list_state()
    """
    environ = {name: value for name, value in os.environ.items() if "PYGAME_" not in name}
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environ
    )
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if not line.startswith("Saved")]
    assert lines == ["[]", "['pygame']", "['pygame', 'av']"]


@requires_posix
@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_write_failure_exits_non_zero(suffix, pong_model_path):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    process = start("record", pong_model_path, "-o", f"a.{suffix}", preexec_fn=limit_file_size)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (1, "")
    assert f"a.{suffix}" in stderr and "too large" in stderr and "Traceback" not in stderr


@requires_posix
def test_sigint_leaves_playable_partial_file(pong_model_path, tmp_path, decode_video):
    (tmp_path / "a.mp4").write_text("original")
    stdout, stderr, status = interrupt_recording(pong_model_path, tmp_path / "a.mp4", signal.SIGINT)
    assert (stdout, status) == ("", 130) and "a.partial.mp4" in stderr
    assert len(decode_video("a.partial.mp4")) >= 240
    assert (tmp_path / "a.mp4").read_text() == "original"


@pytest.fixture(scope="module")
def killed_recordings(pong_model_path, tmp_path_factory):
    paths = [tmp_path_factory.mktemp("killed") / f"a.{suffix}" for suffix in ("mp4", "webm", "gif")]
    for path in paths:
        interrupt_recording(pong_model_path, path, getattr(signal, "SIGKILL", signal.SIGTERM))
    return paths


def test_kill_leaves_playable_file(killed_recordings, decode_video):
    assert min(len(decode_video(path)) for path in killed_recordings) >= 100


def test_videos_play_in_chromium(killed_recordings, quadrant_env, get_agent, run_in_chromium):
    agent = get_agent(quadrant_env)
    videos = [qcade.record(agent, name, seconds=1, layout="game") for name in ("a.mp4", "a.webm")]
    videos += [recording.Recording(path, 0, (0, 0), ()) for path in killed_recordings[:2]]
    # They are data URLs, since a page may not read the pixels of another local file.
    sources = [re.search(r'src="(.*)"', video._repr_html_())[1] for video in videos]
    results = run_in_chromium("<body>", SAMPLE_VIDEOS.replace("SOURCES", json.dumps(sources)))
    assert isinstance(results, list), results
    for quadrants in results[:2]:
        quadrant_env.assert_colors(np.array(quadrants), tolerance=6)
    for quadrants in results[2:]:
        red, green, blue, _ = quadrants[0][0]
        assert red > green > blue  # Pong's background is brown.


def test_recording_memory_is_constant(get_agent):
    resident_bytes = []

    def measure_memory(seconds):
        if seconds in (32, 72):
            gc.collect()
            resident_bytes.append(psutil.Process().memory_info().rss)

    qcade.record(get_agent("pong"), "a.mp4", seconds=72, on_frame=measure_memory, **SMALL)
    # Keeping these frames would take 320 MB, and keeping their step records 20 MB.
    assert resident_bytes[1] - resident_bytes[0] < 10e6


def test_record_command_needs_no_display(get_agent, no_display, decode_video, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")
    get_agent("CartPole-v1").save("model")
    process = start("record", "model", "-o", "new/a.mp4", "--seconds", 1)
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "") and "a.mp4 (1.0 s, 1280×720" in stdout
    assert len(decode_video("new/a.mp4")) == 60
