"""Logging to a tracker of your own, here an SQLite table, until a target score is reached."""

import sqlite3

import qcade


class Tracker(qcade.Callback):
    def on_start(self, run: qcade.TrainingRun) -> None:
        self.database = sqlite3.connect(run.path / "tracker.db", isolation_level=None)
        self.database.execute("create table if not exists log (frames, name, value)")

    def on_metrics(self, run: qcade.TrainingRun, metrics: dict) -> None:
        rows = [(run.frames, name, metrics[name]) for name in ("score", "loss", "eval_score")]
        self.database.executemany("insert into log values (?, ?, ?)", rows)

    def on_evaluation(self, run: qcade.TrainingRun, evaluation: qcade.Evaluation) -> None:
        if evaluation.mean >= 475:  # As `target_score=475` does.
            run.request_stop()

    def on_finish(self, run: qcade.TrainingRun) -> None:
        self.database.close()


if __name__ == "__main__":
    qcade.train("CartPole-v1", callbacks=[Tracker()], eval_every="10k", out="runs/tracked")
