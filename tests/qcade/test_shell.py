import sys

import pytest

from qcade.common.shell import format_command


@pytest.mark.parametrize(
    ("platform", "argument", "expected"),
    [
        ("linux", "runs/pong", "runs/pong"),
        ("linux", "my runs/$x", "'my runs/$x'"),
        ("win32", r"C:\runs\pong-2", r"C:\runs\pong-2"),
        ("win32", r"my runs\pong", r'"my runs\pong"'),
        ("win32", "a&b", '"a&b"'),
        ("win32", "fast,n_step=3", '"fast,n_step=3"'),
        ("win32", "my runs\\", r'"my runs\\"'),
    ],
)
def test_format_command_quoting(monkeypatch, platform, argument, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert format_command(["qcade", "eval", argument]) == f"qcade eval {expected}"
