"""Frames per second beside Stable-Baselines3, and where qcade's time goes.

python benchmarks/speed.py [--game pong] [--seconds 20] [--precision fp32]

Every figure is taken after the warm-up, so learning is always part of it. qcade and the peer take
turns, so that a drift in the machine's speed affects both.
"""

import statistics
import subprocess
import sys
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import cyclopts
from peer import TUNED, ZOO, TimeLimitCallback, make_peer, start_peer_process
from stable_baselines3 import DQN
from throughput import measure_bare_rate, measure_training_rate, start_training

from qcade.agent.devices.hardware import Hardware, choose_hardware
from qcade.agent.inference.agent import Agent
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.builder import build_trainer

WARMUP_STEPS = 1_000
ROUND_COUNT = 5
PEER_SETTINGS = {"Zoo": ZOO, "tuned": TUNED}
TORCH_ALONE = "import os, torch; os._exit(0)"
FIRST_FRAME = """
import os, sys
from qcade.cli import main
from qcade.viewer.window import Window

Window.run = lambda *_: os._exit(0)  # A window has drawn its first frame before it runs.
sys.argv[1:] = ["watch", "pong"]
main()
"""


def main(
    game: str = "pong",
    seconds: float = 20,
    device: str = "auto",
    precision: str = "auto",
    training_only: bool = False,
    peer: bool = True,
) -> None:
    hardware = choose_hardware(device, precision)
    bare = measure_bare_rate(plan_run(game, hardware=hardware)[1], hardware.cores, seconds / 4)
    print(f"{game} on {hardware}\nBare emulators: {bare:,.0f} frames/s", flush=True)
    for recipe, peer_name in (("baseline", "Zoo"), ("fast", "tuned")):
        compare_recipe(game, recipe, peer_name if peer else None, hardware, seconds, bare)
    if not training_only:
        time_inference(game)


def compare_recipe(
    game: str, recipe: str, peer_name: str | None, hardware: Hardware, seconds: float, bare: float
) -> None:
    peer_rates = []
    with start_peer_process() as process:

        def run_peer_round() -> None:
            if peer_name:
                arguments = game, str(hardware.device), peer_name, seconds / ROUND_COUNT
                peer_rates.append(process.submit(measure_peer_rate, *arguments).result())

        rate, fractions = profile_training(game, recipe, hardware, seconds, run_peer_round)
    print(f"{recipe}: {rate:,.0f} frames/s, {rate / bare:.0%} of bare")
    print("  " + ", ".join(f"{name} {share:.0%}" for name, share in fractions.items()), flush=True)
    if peer_rates:
        peer_rate = statistics.fmean(peer_rates)
        print(f"  {rate / peer_rate:.1f}× Stable-Baselines3 {peer_name}, at {peer_rate:,.0f}")


def time_inference(game: str) -> None:
    agent = Agent.untrained(game)
    observation, _ = agent.make_env().reset(seed=0)
    calls = timeit.repeat(lambda: agent.act(observation), number=1, repeat=2_000)
    print(f"qcade.agent.act: {1000 * statistics.median(calls):.2f} ms")
    print(f"qcade --help: {time_command('-m', 'qcade', '--help'):.2f} s")
    watching = time_command("-c", FIRST_FRAME) - time_command("-c", TORCH_ALONE)
    print(f"qcade watch pong, to its first frame: {watching:.2f} s more than importing torch")


def profile_training(
    game: str, recipe: str, hardware: Hardware, seconds: float, before_round: Callable[[], None]
) -> tuple[float, dict[str, float]]:
    """Frames per second, and the fraction of the time that each part takes."""
    settings = {"warmup_frames": 4 * WARMUP_STEPS, "replay_size": 100_000}
    config, env_factory = plan_run(game, recipe, settings=settings, hardware=hardware)
    trainer = build_trainer(config, hardware)
    durations: dict[str, float] = defaultdict(float)

    def add_timer(name: str, owner: object, method: str) -> None:
        function = getattr(owner, method)

        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            durations[name] += time.perf_counter() - start
            return result

        setattr(owner, method, call)

    add_timer("acting", trainer.actor, "select_actions")
    add_timer("storing", trainer.buffer, "add")
    add_timer("sampling and learning", trainer, "update_network")
    with start_training(trainer, env_factory, hardware) as steps:
        durations.clear()
        rates = []
        for _ in range(ROUND_COUNT):
            before_round()
            rates.append(measure_training_rate(trainer, steps, seconds / ROUND_COUNT))
    durations["signalling and awaiting the emulators"] = seconds - sum(durations.values())
    fractions = {name: duration / seconds for name, duration in durations.items()}
    return statistics.fmean(rates), fractions


@cache
def warm_up_peer(game: str, device: str, peer_name: str) -> DQN:
    settings = PEER_SETTINGS[peer_name] | {"learning_starts": WARMUP_STEPS, "buffer_size": 20_000}
    model = make_peer(game, device=device, exploration_initial_eps=0.01, **settings)
    return model.learn(WARMUP_STEPS + 100)


def measure_peer_rate(game: str, device: str, peer_name: str, seconds: float) -> float:
    model = warm_up_peer(game, device, peer_name)
    steps, start = model.num_timesteps, time.perf_counter()
    model.learn(10**9, TimeLimitCallback(seconds), reset_num_timesteps=False)
    return 4 * (model.num_timesteps - steps) / (time.perf_counter() - start)


def time_command(*arguments: str) -> float:
    def run() -> None:
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)

    return statistics.median(timeit.repeat(run, number=1, repeat=5))


if __name__ == "__main__":
    cyclopts.run(main)
