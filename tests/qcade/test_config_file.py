import inspect

import pytest

import qcade
from qcade.agent.runs.directory import RunDirectory
from qcade.cli import app
from qcade.commands.train import train
from qcade.common.assignments import parse_env_arguments
from qcade.common.config_file import _OPTION_TYPES, read_config_file

CONFIG = """
game = "FrozenLake-v1"
frames = "0.3k"
seed = 4
threads = 1
env-arg = ["map_name=8x8"]

[set]
n_step = 2
gamma = 0.5
"""


def write_config(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "config.toml"
    path.write_bytes(text.encode(encoding))
    return path


def test_config_file_covers_every_option():
    names = set(inspect.signature(train).parameters) - {"config", "overrides"}
    assert names | {"settings", "quiet"} == set(_OPTION_TYPES)


@pytest.mark.parametrize("interface", ["command", "python"])
def test_given_options_override_config_file(tmp_path, interface):
    path, out = write_config(tmp_path, CONFIG), tmp_path / "run"
    if interface == "command":
        app(["train", "--config", str(path), "--seed", "0", "--set", "n-step=3", "--out", str(out)])
    else:
        qcade.train(config=path, seed=0, settings={"n-step": 3}, out=out, quiet=True)
    config = RunDirectory(out).read_config()
    assert (config.seed, config.budget.frames) == (0, 300)
    assert (config.recipe.n_step, config.recipe.gamma) == (3, 0.5)
    assert config.environment.env_args == {"map_name": "8x8"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_file_saved_on_windows(tmp_path, encoding):
    expected = read_config_file(write_config(tmp_path, CONFIG))
    assert (
        read_config_file(write_config(tmp_path, CONFIG.replace("\n", "\r\n"), encoding)) == expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("minuts = 5", "unknown key 'minuts'. Did you mean minutes"),
        ("gamma = 0.9", r"goes under \[set\]"),
        ("[train]\nseed = 1", "top-level keys"),
        ("frames = 2M", "not valid TOML.*line 1"),
        ("minutes = 'five'", "minutes can't be 'five'"),
        ('out = "runs\\new"', "backslash"),
        ("eval-every = 1\neval_every = 2", "twice"),
    ],
)
def test_invalid_config_file_error(tmp_path, text, message):
    with pytest.raises(qcade.QcadeError, match=message):
        qcade.train("pong", config=write_config(tmp_path, text))


def test_env_argument_literals():
    assignments = [
        "mode=4",
        "full-action-space=TRUE",
        "wind=1.5",
        "map=8x8",
        "desc=['SG']",
        "a=None",
    ]
    assert list(parse_env_arguments(assignments).items()) == [
        *[("mode", 4), ("full_action_space", True), ("wind", 1.5)],
        *[("map", "8x8"), ("desc", ["SG"]), ("a", None)],
    ]
