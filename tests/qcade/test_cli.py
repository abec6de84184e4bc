import dataclasses
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import av
import pytest
from runs import ROOT, SMALL_OPTIONS, start

import qcade
from qcade.agent.recipes.recipe import describe_setting
from qcade.cli import main
from qcade.commands.messages import translate_parameters


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, and return its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["qcade", *arguments])
        status = 0
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code
        output, errors = capsys.readouterr()
        return (1, output, errors + status) if isinstance(status, str) else (status, output, errors)

    return run_cli


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_train_resume_and_eval(run_cli):
    status, output, progress = run_cli(
        "train", "PongNoFrameskip-v4", "--frames", "1k", *SMALL_OPTIONS
    )
    assert status == 0 and "qcade eval runs/pong" in output
    for expected in ("sticky 0)", "frames/s", "left", "human 14.6", "ε", "loss", "Q", "gap"):
        assert expected in progress
    assert "\x1b" not in progress
    assert run_cli("resume", "runs/pong/", "--frames", "2e3")[0] == 0
    result = json.loads(run_cli("eval", "runs/pong", "--episodes", "2", "--json")[1])
    assert (result["game"], result["sticky"], result["epsilon"]) == ("pong", 0, 0)
    assert len(result["scores"]) == len(result["ci95"]) == 2
    assert result["trained_frames"] >= 2_000 and result["trained_seconds"] > 0
    assert "sticky 0.5" in run_cli("eval", "runs/pong", "--episodes", "1", "--sticky", "0.5")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train brekout", "Did you mean breakout"),
        ("train warlords", "warlords needs two players"),
        ("train pong --recipe rainbo", "Did you mean rainbow"),
        ("train pong --frames lots", "frames must be a whole number"),
        ("train pong --minutes 0", "minutes must be a number above 0"),
        ("train pong --minutes nan", "minutes must be a number above 0"),
        ("train pong --seed=-1", "seed must be"),
        ("train pong --sticky 25", "from 0 to 1"),
        ("train pong --device cuda:99", "no device 'cuda:99'"),
        ("train pong --set gama=0.9", "Did you mean gamma"),
        ("train pong --set gamma", "KEY=VALUE"),
        ("train pong --set gamma=0,9", "such as 0.5"),
        ("train pong --set gamma=2", "gamma can't be '2'"),
        ("train pong --set torso=vit", "Choose from"),
        ("train pong --set torso=mlp --set centre_input=no", "torso=small"),
        ("train pong --set replay_size=9B", "Set replay_size to"),
        ("train pong --frame 1k", "--frame"),
        ("train Pendulum-v1", "Discrete actions"),
        ("eval pogn", "Did you mean pong"),
        ("eval zaxxon", "qcade train zaxxon"),
        ("eval pong --episodes 0", "episodes must be"),
        ("eval pong --episodes 1e12", "episodes must be at most 1,000,000"),
        ("eval .", "not a run"),
        ("eval ./pong", "'./pong' is not a run directory"),
        ("train pong --minutes 1e308", "minutes must be"),
        ("sweep pong --out s --seeds 1000000000000", "seeds must be at most"),
        ("report . -o a.csv --episodes 1e12", "episodes must be at most"),
        *[
            (command.replace("PATH", "~no-such-user/x"), "starts with '~/'")
            for command in (
                "train CartPole-v1 --out PATH",
                "resume PATH",
                "eval PATH",
                "sweep pong --out PATH",
                "report PATH -o a.csv",
                "report . -o PATH.csv",
                "export pong -o PATH.safetensors",
                "import PATH --game pong -o a.safetensors",
            )
        ],
        ("resume nowhere", "not a run directory"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(run_cli, tmp_path, command, message):
    status, output, errors = run_cli(*command.split())
    assert status and not output
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_list_output(run_cli):
    assert len(run_cli("list", "games")[1].split()) == 104
    assert "pong: scores " in run_cli("list", "models")[1]
    assert describe_setting("warmup_frames") in run_cli("list", "settings")[1]
    recipes = run_cli("list", "recipes")[1]
    assert all(word in recipes for word in ("rainbow:", "Hessel", "n_step=3", "Departure"))


def test_doctor_prints_remedies(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    monkeypatch.delenv("DISPLAY", raising=False)
    process = start("doctor")
    lines = {line.split()[1]: line for line in process.communicate()[0].splitlines()}
    assert process.returncode == 0
    assert all(lines[name].startswith("ok") for name in ("device", "emulator", "encoder"))
    assert lines["display"].startswith("missing") and "qcade record" in lines["display"]


def test_train_progress_panel_on_terminal(tmp_path):
    primary, secondary = pty.openpty()
    arguments = ["train", "CartPole-v1", "--frames", "500", "--out", tmp_path]
    screen = b""
    with start(*arguments, stderr=secondary, env=os.environ | {"TERM": "xterm"}):
        os.close(secondary)
        with suppress(OSError):
            while chunk := os.read(primary, 4096):
                screen += chunk
    os.close(primary)
    assert "━" in screen.decode() and "frames/s" in screen.decode()


def test_demo_without_display(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    process = start("demo", "--minutes", "0.1", "--out", tmp_path)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "pong: mean score" in output
    with av.open(tmp_path / "pong.mp4") as video:
        assert video.streams.video[0].codec_context.name == "h264"
        assert video.streams.video[0].frames > 600


def test_lazy_imports_of_torch_and_viewer(tmp_path):
    result = run_python(
        "import sys, qcade, qcade.cli\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)\n"
        "qcade.evaluate(qcade.train('pong', frames=80, settings={'envs': 1}), 1)\n"
        "assert not {'pygame', 'av'} & set(sys.modules)",
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr


def test_user_modules_do_not_shadow_qcade(tmp_path):
    for name in ("agent", "viewer", "models"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    result = run_python("import qcade; qcade.load('pong'); qcade.record", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_all_games_benchmark():
    games = ["air_raid", "backgammon", "freeway", "carnival", "seaquest"]
    command = [sys.executable, ROOT / "benchmarks" / "all_games.py", *games]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "5 games trained" in result.stdout
    assert result.stdout.count("needs two players") == 4


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Choose another `out=`.", "Choose another --out."),
        ("Pass `env=my_games:Maze-v0`.", "Pass --env my_games:Maze-v0."),
        ('`device="cpu"` or `discard_replay=True`', "--device cpu or --discard-replay"),
        ("`replay_size=1000` would fit", "--set replay_size=1000 would fit"),
        ("`qcade train pong --set n_step=3`", "`qcade train pong --set n_step=3`"),
    ],
)
def test_translate_parameters(message, expected):
    assert translate_parameters(message) == expected


def test_error_names_parameter_in_python_and_flag_in_cli(run_cli, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(qcade.FileError, match="another `out=`"):
        qcade.train("CartPole-v1", out=tmp_path)
    assert "another --out." in run_cli("train", "CartPole-v1", "--out", ".")[2]


def test_train_without_updates_reports_nothing_learnt(run_cli):
    arguments = ["CartPole-v1", "--frames", "64", "--set", "warmup_frames=1000", "--out", "a b"]
    status, output, _ = run_cli("train", *arguments)
    assert status == 0 and "Trained" not in output
    assert "nothing was learnt" in output and "qcade resume 'a b'" in output


def test_eval_prints_three_significant_digits(run_cli, monkeypatch):
    evaluation = qcade.evaluate(qcade.Agent.untrained("FrozenLake-v1"), episodes=2)
    evaluation = dataclasses.replace(evaluation, mean=13 / 30, ci95=(-0.05, 0.91666))
    monkeypatch.setattr(qcade, "evaluate", lambda *args, **options: evaluation)
    output = run_cli("eval", "agent")[1]
    assert "mean score 0.433 over 2 episodes (95% interval -0.0500 to 0.917;" in output


def test_eval_max_steps_and_progress_within_episode(run_cli, monkeypatch):
    agent = qcade.Agent.untrained("CliffWalking-v1")
    for parameter in agent.network.parameters():
        parameter.zero_()  # The greedy action is always UP, so no episode terminates.
    agent.save("stuck.safetensors")
    monkeypatch.setattr("qcade.commands.eval._LOG_PERIOD_SECONDS", 0)
    arguments = ["stuck.safetensors", "--episodes", "1", "--max-steps", "50", "--json"]
    _, output, progress = run_cli("eval", *arguments)
    assert (json.loads(output)["scores"], json.loads(output)["truncated"]) == ([-50], 1)
    assert "0 of 1 episodes, 25 frames" in progress
