"""`./run`, with stubs for pip and the machine, so that nothing is downloaded."""

import os
import shutil
import subprocess
import sys

import pytest
from runs import ROOT

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
LOCAL_CPU_BUILD, PYPI_BUILD = "install torch==2.13.0+cpu", "install torch==2.13.0"
INDEX_CPU_BUILD = f"install --retries 1 --timeout 15 --index-url {CPU_INDEX} torch==2.13.0"

PYTHON_STUB = f"""
if [ "$1" = -c ]; then
  exec '{sys.executable}' -c "import sys; sys.version_info = (3, MINOR, 0); $2"
fi
mkdir -p .venv/bin
cp "$0" .venv/bin/python
cp stubs/pip stubs/qcade .venv/bin
"""
PIP_STUB = """
echo "$*" >> pip.log
case "$*" in
  show*) exit 1 ;;
  *+cpu) [ "$CPU_BUILD" = local ] ;;
  *--index-url*) [ "$CPU_BUILD" = index ] ;;
esac
"""


@pytest.fixture
def run_script(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "stubs").mkdir()

    def run_script(python_minor=11, system="Linux", has_gpu=False, cpu_build="none"):
        stubs = {
            "python3": PYTHON_STUB.replace("MINOR", str(python_minor)),
            "pip": PIP_STUB,
            "qcade": 'echo "qcade $*"',
            "uname": f"echo {system}",
            "nvidia-smi": f"exit {int(not has_gpu)}",
        }
        for name, body in stubs.items():
            (tmp_path / "stubs" / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / "stubs" / name).chmod(0o755)
        environment = {"PATH": f"{tmp_path / 'stubs'}:{os.defpath}", "CPU_BUILD": cpu_build}
        return subprocess.run(
            ["./run", "doctor"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run_script


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"cpu_build": "local"}, [LOCAL_CPU_BUILD]),
        ({"cpu_build": "index"}, [LOCAL_CPU_BUILD, INDEX_CPU_BUILD]),
        ({}, [LOCAL_CPU_BUILD, INDEX_CPU_BUILD, PYPI_BUILD]),
        ({"system": "Darwin"}, [PYPI_BUILD]),
        ({"has_gpu": True}, []),
    ],
)
def test_run_script_torch_source(run_script, tmp_path, machine, expected):
    result = run_script(**machine)
    assert (result.returncode, result.stdout) == (0, "qcade doctor\n"), result.stderr
    calls = (tmp_path / "pip.log").read_text().splitlines()
    assert [call for call in calls if "torch==" in call] == expected


def test_run_script_rejects_old_python(run_script, tmp_path):
    result = run_script(python_minor=10)
    assert result.returncode == 1 and "PYTHON=" in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_run_script_replaces_venv_of_old_python(run_script, tmp_path):
    run_script(python_minor=10)
    subprocess.run(["stubs/python3", "-m", "venv"], cwd=tmp_path, check=True)
    assert run_script(python_minor=12).returncode == 0
    assert "(3, 12, 0)" in (tmp_path / ".venv/bin/python").read_text()
