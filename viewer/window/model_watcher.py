"""Reloads the weights of a run in progress."""

import threading

from qcade.agent.inference.loading import load_q_function
from qcade.agent.runs.directory import RunDirectory
from qcade.common.errors import QcadeError
from qcade.common.user_code import FunctionSource
from qcade.viewer.playback.playback import Playback

_POLL_SECONDS = 0.5


class ModelWatcher:
    """Loads on its own thread, so the window never blocks on the disk.

    The model file is open only while it is read, since Windows can't replace an open file.
    """

    def __init__(
        self, run: RunDirectory, playback: Playback, torso: FunctionSource | None = None
    ) -> None:
        self._run, self._playback, self._torso = run, playback, torso
        self._loaded_version: tuple[int, int] | None = None
        self._stop_event = threading.Event()
        self._update_status()
        self._thread = threading.Thread(target=self._poll, name="model-watcher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _poll(self) -> None:
        while not self._stop_event.wait(_POLL_SECONDS):
            try:
                self._update_status()
                self._reload_if_changed()
            except (OSError, QcadeError):
                continue  # The run may have been moved. The last loaded weights stay in use.

    def _update_status(self) -> None:
        self._playback.training_status = "training" if self._run.is_training() else "trained"

    def _reload_if_changed(self) -> None:
        status = self._run.model.stat()
        version = (status.st_mtime_ns, status.st_ino)
        if version != self._loaded_version:
            self._loaded_version = version
            q_function = load_q_function(self._run.model, torso=self._torso)
            # The playback keeps its environment, so only the spaces must be unchanged.
            config, current = q_function.env_config, self._playback.config
            if (config.observation_shape, config.action_names) == (
                current.observation_shape,
                current.action_names,
            ):
                self._playback.latest_q_function = q_function
