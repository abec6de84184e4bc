"""A process that steps some of a pool's environments.

It is a fresh interpreter that imports neither torch nor the user's `__main__`. Requests and replies
are single bytes on its standard streams, and all data is in a memory-mapped file of records.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import psutil

from qcade.agent.environments.shards import LocalWorker, make_record_dtype
from qcade.common.errors import EnvError
from qcade.common.processes import claim_pipes, start_interpreter

_SUCCESS, _FAILURE = b"\0", b"\1"
_EXIT_TIMEOUT_SECONDS = 2.0
_PARENT_POLL_SECONDS = 0.5
# Each worker has one core, so the numeric libraries' thread pools would only compete.
_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def write_worker_files(
    directory: Path,
    pickled_env_factory: bytes,
    shard_slices: Sequence[Sequence[Sequence[slice]]],
    independent: bool,
) -> list[Path]:
    """One file of arguments per worker. A pipe would block until the worker had started."""
    paths = [directory / f"worker-{index}" for index in range(len(shard_slices))]
    for path, worker_slices in zip(paths, shard_slices, strict=True):
        path.write_bytes(
            pickle.dumps((os.getpid(), worker_slices, independent)) + pickled_env_factory
        )
    return paths


class ProcessWorker:
    """The parent's end. Its first reply, which `wait_until_ready` reads, confirms start-up."""

    def __init__(self, env_id: str, arguments_path: Path) -> None:
        self._env_id = env_id
        self._is_ready = False
        self._process = start_interpreter(serve_requests, arguments_path, _SINGLE_THREADED)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._read_reply()
            self._is_ready = True

    def start_group(self, group_index: int) -> None:
        # If the worker has exited, the next reply reports the cause.
        with suppress(OSError):
            self._requests.write(bytes([group_index]))

    def wait_for_group(self, group_index: int) -> None:
        """Groups finish in the order in which they were started."""
        self.wait_until_ready()
        self._read_reply()

    def request_exit(self) -> None:
        self._requests.close()
        self._replies.close()

    def close(self) -> None:
        self.request_exit()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _read_reply(self) -> None:
        reply = self._replies.read(1)
        if reply == _FAILURE:
            message, stack_trace = pickle.loads(self._replies.read())
            raise EnvError(message) from RuntimeError(f"In the worker process:\n{stack_trace}")
        if reply != _SUCCESS:
            raise EnvError(
                f"A worker process of {self._env_id} exited with status {self._process.wait()}."
            )


def serve_requests(arguments_path: str) -> None:
    """The worker's main function. It returns when the parent closes the request pipe."""
    requests, replies = claim_pipes()
    _yield_to_parent()
    with suppress(BrokenPipeError):
        try:
            with closing(_start_local_worker(Path(arguments_path))) as worker:
                _answer_requests(worker, requests, replies)
        except Exception as error:
            replies.write(_FAILURE + pickle.dumps((str(error), traceback.format_exc(limit=-10))))
    sys.stdout.flush()
    replies.close()


def _yield_to_parent() -> None:
    """Otherwise a worker that is signalled preempts the parent, which every worker waits for."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _start_local_worker(arguments_path: Path) -> LocalWorker:
    with arguments_path.open("rb") as file:
        parent_id, shard_slices, independent = pickle.load(file)
        parent = psutil.Process(parent_id)
        threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
        env_factory = pickle.load(file)
    dtype = make_record_dtype(env_factory.env_config)
    records = np.asarray(np.memmap(arguments_path.with_name("records"), dtype, "r+"))
    return LocalWorker(env_factory, records, shard_slices, independent)


def _answer_requests(worker: LocalWorker, requests: BinaryIO, replies: BinaryIO) -> None:
    with suppress(BrokenPipeError):
        replies.write(_SUCCESS)
        while request := requests.read(1):
            worker.start_group(request[0])
            worker.wait_for_group(request[0])
            replies.write(_SUCCESS)


def _exit_with_parent(parent: psutil.Process) -> None:
    """A worker that is blocked inside a step would never see its request pipe close."""
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
