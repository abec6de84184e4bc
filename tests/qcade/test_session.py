import json
import subprocess
from contextlib import suppress

import pytest

from qcade.cli import app
from qcade.commands.session import open_session


@pytest.mark.parametrize("fails", [False, True])
def test_viewer_outlives_only_successful_training(fails):
    with subprocess.Popen(["sleep", "600"]) as viewer:
        with suppress(RuntimeError), open_session(watch=False) as session:
            session.viewer_process = viewer
            if fails:
                raise RuntimeError
        is_open = viewer.poll() is None
        viewer.kill()
    assert is_open != fails


def test_env_arg_reaches_eval_and_record(tmp_path, capsys):
    options = ["--episodes", "1", "--max-steps", "5", "--json"]
    app(["eval", "freeway", "--env-arg", "mode=3", *options])
    assert json.loads(capsys.readouterr().out)["env_args"] == {"mode": 3}
    for mode in "03":
        options = ["--trace", str(tmp_path / f"{mode}.csv"), "--seconds", "0.3"]
        app(["record", "freeway", "--env-arg", f"mode={mode}", *options])
    assert (tmp_path / "0.csv").read_text() != (tmp_path / "3.csv").read_text()
