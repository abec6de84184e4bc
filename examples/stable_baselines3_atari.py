"""Record a Stable-Baselines3 Atari DQN under its own wrappers.

python stable_baselines3_atari.py dqn-BreakoutNoFrameskip-v4.zip BreakoutNoFrameskip-v4
"""

import sys

import ale_py
import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.atari_wrappers import AtariWrapper

import qcade

gymnasium.register_envs(ale_py)


def make_env(env_id: str) -> gymnasium.Env:
    # VecFrameStack needs a vector environment. This gives the same stack, channels first.
    env = gymnasium.wrappers.ReshapeObservation(AtariWrapper(gymnasium.make(env_id)), (84, 84))
    return gymnasium.wrappers.FrameStackObservation(env, 4, padding_type="zero")


def load_agent(path: str, env_id: str) -> qcade.Agent:
    model = DQN.load(path, buffer_size=1)
    return qcade.Agent.from_q_function(
        model.q_net, lambda: make_env(env_id), model.gamma, clip_rewards=True, life_ends_return=True
    )


if __name__ == "__main__":
    qcade.record(load_agent(*sys.argv[1:]), "sb3.mp4", seconds=30, saliency=True)
