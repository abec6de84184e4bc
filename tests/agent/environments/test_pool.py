"""The pool, with real worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
import toys
from jupyter_client.manager import start_new_kernel
from toys import Catch

from qcade.agent.environments.factory import find_env_factory
from qcade.agent.environments.pool import EnvPool
from qcade.common.errors import EnvError


def collect_steps(env_factory, group_count, core_count, step_count=30):
    """Each field as an array [step, env], and the number of worker processes."""
    generator, rows = np.random.default_rng(0), []
    with closing(EnvPool(env_factory, 9, group_count, core_count)) as pool:
        pool.reset_async(np.arange(9))
        for _ in range(step_count):
            actions, row = generator.integers(2, size=9), []
            for group_index, group in enumerate(pool.groups):
                row.append(pool.step_wait(group_index))
                pool.step_async(group_index, actions[group])
            rows.append([np.concatenate(field) for field in zip(*row, strict=True)])
        return [np.stack(field) for field in zip(*rows, strict=True)], pool.process_count


@pytest.mark.parametrize("game", ["breakout", "CartPole-v1", Catch])
def test_pool_steps_are_independent_of_workers_and_groups(game):
    env_factory = find_env_factory(game)
    expected, local_count = collect_steps(env_factory, group_count=1, core_count=1)
    actual, process_count = collect_steps(env_factory, group_count=2, core_count=2)
    assert (local_count, process_count) == (0, 2)
    np.testing.assert_equal(actual, expected)


def make_rewarded_env(compute_reward):
    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), compute_reward)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda reward: 1 / 0, "raised ZeroDivisionError"),
        (lambda reward: np.nan, "reward of NaN"),
        (lambda reward: os._exit(7), "exited with status 7"),
    ],
)
def test_worker_failure_names_cause(fault, message):
    with pytest.raises(EnvError, match=message):
        collect_steps(find_env_factory(partial(make_rewarded_env, fault)), 2, 2)


def test_unpicklable_env_runs_in_process():
    lock = threading.Lock()
    env_factory = find_env_factory(lambda: make_rewarded_env(lambda _: float(not lock.locked())))
    (_, rewards, *_), process_count = collect_steps(env_factory, 2, 2, step_count=2)
    assert (process_count, rewards[1].tolist()) == (0, [1] * 9)


def test_worker_sees_runtime_registration_and_globals(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("RuntimeCliff-v0", "toys:Cliff")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    monkeypatch.setattr(toys.Cliff, "move", staticmethod(lambda state, action: (0, 42.0, False)))
    (_, rewards, *_), process_count = collect_steps(find_env_factory(spec.id), 1, 2, step_count=2)
    assert (process_count, rewards[1].tolist()) == (2, [42] * 9)


SCRIPT_WITHOUT_MAIN_GUARD = """
import time, gymnasium, numpy
from qcade.agent.environments.factory import find_env_factory
from qcade.agent.environments.pool import EnvPool

class Blocking(gymnasium.Wrapper):
    def step(self, action):
        print("output of the environment", flush=True)
        time.sleep(600)

pool = EnvPool(find_env_factory(lambda: Blocking(gymnasium.make("CartPole-v1"))), 8, 1, 2)
pool.reset_async(numpy.arange(8))
pool.step_wait(0)
pool.step_async(0, numpy.zeros(8, int))
pool.step_wait(0)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_blocked_workers_exit_with_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    command, env = [sys.executable, tmp_path / "script.py"], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as parent:
        try:
            assert "output of the environment" in parent.stderr.readline()
            workers = psutil.Process(parent.pid).children()
        finally:
            parent.send_signal(signal.SIGKILL)
        deadline = time.monotonic() + 30
        while any(map(is_alive, workers)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert len(workers) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


NOTEBOOK_CELL = """
import gymnasium, numpy
from qcade.agent.environments.factory import find_env_factory
from qcade.agent.environments.pool import EnvPool

class DoubledReward(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

pool = EnvPool(find_env_factory(lambda: DoubledReward(gymnasium.make("CartPole-v1"))), 8, 1, 2)
pool.reset_async(numpy.arange(8))
pool.step_wait(0)
pool.step_async(0, numpy.zeros(8, int))
assert (pool.step_wait(0).rewards.tolist(), pool.process_count) == ([2] * 8, 2)
pool.close()
"""


def test_pool_in_jupyter_kernel(tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)
    try:
        reply = client.execute_interactive(NOTEBOOK_CELL, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
