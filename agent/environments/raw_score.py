"""Raw scores and whole episodes, from an environment under the user's wrappers."""

from typing import Any

import gymnasium

SHAPED_REWARD_KEY = "qcade_shaped_reward"


class RawScoreWrapper(gymnasium.Wrapper):
    """Returns the innermost environment's rewards, and puts the wrappers' rewards in `info`.

    An Atari wrapper that terminates at each lost life is stepped through to the game's end.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._raw_reward = 0.0
        self._base_step = env.unwrapped.step
        # The wrappers are already applied, so this is the only way to get beneath them.
        env.unwrapped.step = self._step_base_env  # type: ignore[method-assign]

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        # Otherwise such a wrapper's reset would continue an unfinished game.
        self.env.set_wrapper_attr("was_real_done", True)
        observation, info = self.env.reset(**options)
        return observation, info | self._get_lives()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._raw_reward = 0.0
        observation, shaped_reward, terminated, truncated, info = self.env.step(action)
        raw_reward, lives = self._raw_reward, self._get_lives()
        emulator = getattr(self.unwrapped, "ale", None)
        if terminated and emulator and not truncated and not emulator.game_over():
            frame_number = emulator.getEpisodeFrameNumber()
            next_observation, _ = self.env.reset()
            if emulator.getEpisodeFrameNumber() >= frame_number and self._get_lives() == lives:
                observation, raw_reward, terminated = next_observation, self._raw_reward, False
        info = info | lives | {SHAPED_REWARD_KEY: float(shaped_reward)}
        return observation, raw_reward, terminated, truncated, info

    def _step_base_env(self, action: Any) -> Any:
        result = self._base_step(action)
        self._raw_reward += float(result[1])
        return result

    def _get_lives(self) -> dict[str, int]:
        emulator = getattr(self.unwrapped, "ale", None)
        return {"lives": emulator.lives()} if emulator else {}
