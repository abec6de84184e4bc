"""Jobs on this machine, each in its own process, so that a crash ends only one."""

import dataclasses
import pickle
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from qcade.agent.devices.hardware import choose_hardware, find_gpus
from qcade.agent.sweeps.job import Job, JobResult, OnStart, format_error, run_job
from qcade.agent.training.resources import count_runs_that_fit
from qcade.common.processes import claim_pipes, start_interpreter
from qcade.common.signals import TrainingInterrupted, defer_signals

# One core drives the GPU, and the others emulate.
CORES_PER_GPU_RUN = 4
_POLL_SECONDS = 0.1
# A longer message could fill the pipe, which is read only after the worker has exited.
_MAX_ERROR_BYTES = 4_000


class Slot(NamedTuple):
    device: str
    threads: int


def allocate_slots(jobs: Sequence[Job], device: str, threads: int | None) -> list[Slot]:
    """One slot for each concurrent run."""
    hardware = choose_hardware(device, threads=threads)
    cores, is_cpu = choose_hardware("cpu").cores, hardware.device.type == "cpu"
    devices = [str(hardware.device)] if is_cpu or ":" in device else find_gpus()
    gpu_threads = min(CORES_PER_GPU_RUN, max(cores // len(devices), 1))
    min_threads = threads or (1 if is_cpu else gpu_threads)
    slot_count = max(min(cores // min_threads, len(jobs)), 1)
    # Fewer slots have more cores each, and a run's sizes follow its cores.
    while slot_count > 1:
        slot_hardware = dataclasses.replace(hardware, cores=threads or cores // slot_count)
        configs = (job.plan_config(slot_hardware) for job in jobs if not job.config.seed)
        memory_limit = min(map(count_runs_that_fit, configs))
        if memory_limit >= slot_count:
            break
        slot_count = max(memory_limit, 1)
    return [
        Slot(devices[index % len(devices)], threads or cores // slot_count)
        for index in range(slot_count)
    ]


def run_locally(
    jobs: Sequence[Job], out: Path, slots: Sequence[Slot], on_start: OnStart
) -> Iterator[JobResult]:
    pending, free_slots = deque(jobs), list(slots)
    running: dict[subprocess.Popen[bytes], tuple[Job, Slot]] = {}
    with defer_signals() as signals, tempfile.TemporaryDirectory() as directory:
        try:
            while (pending or running) and not signals:
                while pending and free_slots:
                    job, slot = pending.popleft(), free_slots.pop()
                    arguments_path = Path(directory, str(len(pending)))
                    arguments_path.write_bytes(pickle.dumps((job, out / job.name, slot)))
                    running[start_interpreter(_run_worker, arguments_path)] = job, slot
                    on_start(job)
                time.sleep(_POLL_SECONDS)
                for process in [process for process in running if process.poll() is not None]:
                    job, slot = running.pop(process)
                    free_slots.append(slot)
                    error = _read_error(process)
                    if not signals:
                        yield JobResult(job, error)
        finally:
            # Not terminate(), which on Windows kills a worker before it can save.
            for process in running:
                assert process.stdin
                process.stdin.close()
            for process in running:
                _read_error(process)
    if signals:
        raise TrainingInterrupted(
            signals[0], "Stopped and saved. The same command continues the sweep."
        )


def _read_error(process: subprocess.Popen[bytes]) -> str | None:
    with process:
        assert process.stdout
        message = process.stdout.read().decode(errors="replace")
    if process.returncode and not message:
        return f"Its process exited with status {process.returncode}."
    return message or None


def _run_worker(arguments_path: str) -> None:
    stop_reader, error_writer = claim_pipes()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_raise_sigterm_on_close, args=(stop_reader,), daemon=True).start()
    job, path, slot = pickle.loads(Path(arguments_path).read_bytes())
    try:
        run_job(job, path, **slot._asdict())
    except (Exception, TrainingInterrupted) as error:
        with suppress(BrokenPipeError):  # The parent was killed.
            error_writer.write(format_error(error).encode(errors="replace")[:_MAX_ERROR_BYTES])


def _raise_sigterm_on_close(stop_reader: BinaryIO) -> None:
    """The pipe closes when the parent stops the sweep or dies. Training saves on SIGTERM."""
    stop_reader.read()
    signal.raise_signal(signal.SIGTERM)
