"""A penalty for each lost life. The agent learns from it, and all scores stay raw."""

import gymnasium

import qcade


class LifePenalty(gymnasium.Wrapper):
    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.lives = info["lives"]
        return observation, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        penalty = float(info["lives"] < self.lives)
        self.lives = info["lives"]
        return observation, reward - penalty, terminated, truncated, info


if __name__ == "__main__":
    agent = qcade.train("breakout", wrapper=LifePenalty, minutes=10, out="runs/shaped")
    print(qcade.evaluate(agent).mean)
