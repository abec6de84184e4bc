"""Train every single-player game briefly, then evaluate and record it.

python benchmarks/all_games.py [GAME]...
"""

import math
import tempfile
from pathlib import Path

import av
import cyclopts
from msgspec.structs import replace

import qcade
from qcade.agent.environments.factory import EnvFactory
from qcade.agent.environments.names import TWO_PLAYER_GAMES, list_atari_games

SETTINGS = {"envs": 1, "batch_size": 8, "replay_size": 1_000}
# An untrained agent idles for half an hour in some games.
SHORT_CAP_FRAMES = 1_200


def main(*games: str) -> None:
    for game in games or list_atari_games():
        with tempfile.TemporaryDirectory() as temporary_directory:
            out = Path(temporary_directory, "run")
            agent = qcade.train(game, frames=800, out=out, settings=SETTINGS, quiet=True)
            video = Path(temporary_directory, "video.mp4")
            qcade.record(agent, video, seconds=0.25)
            with av.open(video) as container:
                frame_count = sum(1 for _ in container.decode(video=0))
            agent.env_factory = EnvFactory(replace(agent.env_config, frame_cap=SHORT_CAP_FRAMES))
            score = qcade.evaluate(agent, episodes=1).mean
        assert frame_count == 15 and math.isfinite(score), game
        print(f"{game}: {len(agent.action_names)} actions, scored {score:g}", flush=True)
    for game in TWO_PLAYER_GAMES:
        try:
            qcade.train(game)
        except qcade.EnvError as error:
            print(error)
        else:
            raise AssertionError(f"{game} was not refused")
    print(f"{len(games or list_atari_games())} games trained, scored and recorded.")


if __name__ == "__main__":
    cyclopts.run(main)
