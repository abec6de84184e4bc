"""One command under two installations of qcade, which get the machine in alternate seconds.

python benchmarks/side_by_side.py OTHER_PYTHON OUTPUT_DIRECTORY train pong --minutes 5

Drift in the machine's speed then affects both alike. It needs POSIX signals.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

TURN_SECONDS = 1.0


def main(other_python: str, output_directory: str, *arguments: str) -> None:
    processes, active_seconds = {}, {"this": 0.0, "other": 0.0}
    for name, python in (("this", sys.executable), ("other", other_python)):
        directory = Path(output_directory, name)
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / "output.log").open("a") as log:
            processes[name] = subprocess.Popen(
                [python, "-m", "qcade", *arguments],
                cwd=directory,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        os.killpg(processes[name].pid, signal.SIGSTOP)
    try:
        while running := [name for name, process in processes.items() if process.poll() is None]:
            for name in running:
                start = time.perf_counter()
                os.killpg(processes[name].pid, signal.SIGCONT)
                try:
                    processes[name].wait(TURN_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(processes[name].pid, signal.SIGSTOP)
                active_seconds[name] += time.perf_counter() - start
    finally:
        for process in processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    for name, process in processes.items():
        print(f"{name}: exit status {process.returncode} after {active_seconds[name]:.1f} s active")


if __name__ == "__main__":
    main(*sys.argv[1:])
