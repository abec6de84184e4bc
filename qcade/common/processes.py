"""Child interpreters that don't run the user's script, so it needs no `__main__` guard."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import BinaryIO

# A signal sent to the whole process group must leave the parent time to save.
_BOOTSTRAP = """
import importlib, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
_, module, function, argument, *sys.path[:] = sys.argv
getattr(importlib.import_module(module), function)(argument)
"""


def start_interpreter(
    function: Callable[[str], None], argument: object, variables: Mapping[str, str] = {}
) -> subprocess.Popen[bytes]:
    """Call `function(str(argument))` in a process with unbuffered pipes for stdin and stdout."""
    arguments = [function.__module__, function.__name__, argument, *sys.path]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, **variables},
    )


def claim_pipes() -> tuple[BinaryIO, BinaryIO]:
    """In the child: its pipes from and to the parent. Later output goes to stderr."""
    reader, writer = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return reader, writer
