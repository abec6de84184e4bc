"""Jobs on a Ray cluster. Checkpoints are copied back, so a lost node loses little work."""

import logging
import os
import queue
import tempfile
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from qcade.agent.runs.directory import RunDirectory
from qcade.agent.sweeps.job import Job, JobResult, OnStart, format_error, run_job
from qcade.agent.sweeps.local import CORES_PER_GPU_RUN
from qcade.agent.sweeps.mirror import DirectoryMirror, FileChanges
from qcade.common.errors import ConfigError, QcadeError, ResourceError

_MAX_WORKER_FAILURES = 3


def run_on_cluster(
    jobs: Sequence[Job],
    out: Path,
    address: str,
    device: str,
    threads: int | None,
    on_start: OnStart,
) -> Iterator[JobResult]:
    with ExitStack() as stack:
        _connect_to_cluster(address)
        stack.callback(ray.shutdown)
        gpus, threads, max_concurrency = _allocate_resources(device, threads)
        task: Any = ray.remote(num_cpus=threads, num_gpus=gpus, max_retries=0)(_run_worker)
        pending, failure_counts = deque(jobs), Counter[str]()
        running: dict[Any, tuple[Job, ExitStack]] = {}
        while pending or running:
            if pending and len(running) < max_concurrency:
                job, lock = pending.popleft(), stack.enter_context(ExitStack())
                try:
                    lock.enter_context(RunDirectory(out / job.name).hold_lock())
                except QcadeError as error:
                    yield JobResult(job, str(error))
                    continue
                files = DirectoryMirror(out / job.name).collect_changes()
                running[task.remote(job, files, "auto" if gpus else "cpu", threads)] = (job, lock)
                on_start(job)
                continue
            stream: Any = ray.wait(list(running))[0][0]
            job, lock = running[stream]
            result = None
            try:
                changes: Any = ray.get(next(stream))
                DirectoryMirror(out / job.name).apply_changes(changes)
                continue
            except StopIteration:
                result = JobResult(job)
            except RayTaskError as error:
                result = JobResult(job, format_error(error.cause))
            except RayError as error:
                failure_counts[job.name] += 1
                if failure_counts[job.name] >= _MAX_WORKER_FAILURES:
                    result = JobResult(
                        job, f"Its worker died {_MAX_WORKER_FAILURES} times: {error}"
                    )
            ray.cancel(stream, force=True)
            del running[stream]
            lock.close()
            if result:
                yield result
            else:
                pending.appendleft(job)


def _connect_to_cluster(address: str) -> None:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # As ray.init resolves it.
    if "://" in address:
        raise ConfigError(
            f"{address} needs Ray's client, which can't stream checkpoints. Run the sweep on a "
            "node of the cluster, with `ray=HOST:PORT`, or with `ray=auto` and RAY_ADDRESS unset."
        )
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise ResourceError(f"Can't join a Ray cluster at {address}: {error}") from error


def _allocate_resources(device: str, threads: int | None) -> tuple[int, int, int]:
    """The GPUs and cores for each run, and the number of concurrent runs."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    device = device.strip().lower()
    if device not in ("auto", "cpu", "cuda"):
        raise ConfigError(f"On a cluster the device is auto, cpu or cuda; got '{device}'.")
    gpu_nodes = [node for node in nodes if node.get("GPU") and device != "cpu"]
    if gpu_nodes or device == "cuda":
        cores_per_gpu = min((node.get("CPU", 0) // node["GPU"] for node in gpu_nodes), default=1)
        gpus, threads = 1, threads or max(min(int(cores_per_gpu), CORES_PER_GPU_RUN), 1)
        max_concurrency = sum(min(node["GPU"], node.get("CPU", 0) // threads) for node in gpu_nodes)
    else:
        gpus, threads = 0, threads or 1
        max_concurrency = sum(node.get("CPU", 0) // threads for node in nodes)
    if max_concurrency < 1:
        raise ResourceError(f"No node of the cluster has {threads} cores{' and a GPU' * gpus}.")
    return gpus, threads, int(max_concurrency)


def _run_worker(job: Job, files: FileChanges, device: str, threads: int) -> Iterator[FileChanges]:
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(1) as executor:
        mirror = DirectoryMirror(Path(temporary_directory))
        mirror.apply_changes(files)
        checkpoints: queue.SimpleQueue[FileChanges | None] = queue.SimpleQueue()
        training = executor.submit(
            run_job,
            job,
            Path(temporary_directory),
            device=device,
            threads=threads,
            on_checkpoint=lambda _: checkpoints.put(mirror.collect_changes()),
        )
        training.add_done_callback(lambda _: checkpoints.put(None))
        while (changes := checkpoints.get()) is not None:
            yield changes
        training.result()
        yield mirror.collect_changes()
