"""Redraws every picture of the viewer in the README and the docs.

python benchmarks/gallery.py [--output-directory docs/images]
"""

from collections import deque
from pathlib import Path

import cv2
import cyclopts
import numpy as np

import qcade
from qcade.agent.inference.bundled import list_bundled_models
from qcade.viewer.options import Size, View
from qcade.viewer.playback.playback import Playback
from qcade.viewer.playback.sources import limit_to_one_thread
from qcade.viewer.playback.step_record import EpisodeId
from qcade.viewer.rendering.renderer import Renderer

SIZE = (1280, 720)
GALLERY_TILE_SIZE = (640, 360)
GALLERY_COLUMN_COUNT = 2
# Each picture shows the decision with the widest spread among these steps.
SEARCH_STEPS = range(330, 480)
GIF_SECONDS = 8
ROLLOUT_COUNT = 4


def open_at_decisive_step(model: Path) -> Playback:
    playback = Playback(qcade.load(model), EpisodeId(0))
    playback.fast_forward(SEARCH_STEPS.stop)
    spreads = [record.spread * (record.step in SEARCH_STEPS) for record in playback.history]
    playback.seek(int(np.argmax(spreads)))
    return playback


def render_image(playback: Playback, size: Size, view: View) -> np.ndarray:
    renderer = Renderer([playback], size)
    renderer.draw(view)
    return renderer.get_pixels()[..., :3].copy()


def main(output_directory: Path = Path(__file__).parents[1] / "docs/images") -> None:
    def save_image(name: str, image: np.ndarray) -> None:
        cv2.imwrite(str(output_directory / name), image, [cv2.IMWRITE_PNG_COMPRESSION, 9])

    output_directory.mkdir(parents=True, exist_ok=True)
    with limit_to_one_thread():
        playbacks = {
            game: open_at_decisive_step(model) for game, model in list_bundled_models().items()
        }
        overlay = View("overlay", deflicker=True)
        tiles = [render_image(item, GALLERY_TILE_SIZE, overlay) for item in playbacks.values()]
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % GALLERY_COLUMN_COUNT)
        rows = np.split(np.array(tiles), len(tiles) // GALLERY_COLUMN_COUNT)
        save_image("gallery.png", np.vstack([np.hstack(list(row)) for row in rows]))
        pong = playbacks["pong"]
        save_image("full.png", render_image(pong, SIZE, View()))
        save_image("overlay.png", render_image(pong, SIZE, View("overlay", saliency=True)))
        save_image("joystick.png", render_image(playbacks["seaquest"], SIZE, overlay))

        pong.start_what_if(int(pong.record.q_values.argmin()))
        pong.start_rollouts(ROLLOUT_COUNT)
        assert pong.rollouts and pong.what_if
        deque(pong.rollouts.job, maxlen=0)
        deque(pong.what_if.job, maxlen=0)
        save_image("what-if.png", render_image(pong, SIZE, View(panels=("bars", "value"))))
    skip = max(pong.record.step / pong.steps_per_second - GIF_SECONDS / 2, 0)
    qcade.record(
        list_bundled_models()["pong"],
        output_directory / "pong.gif",
        layout="overlay",
        size=(896, 504),
        skip=skip,
        seconds=GIF_SECONDS,
    )


if __name__ == "__main__":
    cyclopts.run(main)
