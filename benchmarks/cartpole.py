"""Train CartPole for two minutes on each seed, and let Stable-Baselines3 evaluate it.

python benchmarks/cartpole.py [--seeds 3]
"""

import tempfile

import cyclopts
import gymnasium
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import qcade


def main(seeds: int = 3, episodes: int = 100) -> None:
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as run_path:
            agent = qcade.train("CartPole-v1", minutes=2, seed=seed, out=run_path, quiet=True)
        mean, _ = evaluate_policy(agent, Monitor(gymnasium.make("CartPole-v1")), episodes)  # type: ignore[arg-type]
        print(f"seed {seed}: {mean} after {agent.history.frames:,} steps", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
