import csv
import dataclasses
import io
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from runs import train_small_run

import qcade
from qcade.agent.environments.reference import ATARI5_WEIGHTS
from qcade.agent.inference.evaluation_file import save_evaluation
from qcade.agent.reports import statistics
from qcade.agent.reports.documents import render_csv, render_html
from qcade.agent.reports.results import find_runs, group_results, read_results
from qcade.agent.runs.directory import RunDirectory
from qcade.cli import app
from qcade.common.errors import FileError

RUNS = {
    "<b>x</b>": {},
    "=1+1": {"seed": 1},
    "not-sticky": {"sticky": 0},
    "breakout": {"game": "breakout"},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name, options in RUNS.items():
            agent = train_small_run(name, frames=400, **options)
            save_evaluation(RunDirectory(name), qcade.evaluate(agent, 1))
        app(["report", *RUNS, "-o", "page.html", "-o", "curves.png", "-o", "scores.csv"])
    return directory


def test_group_results_separates_protocols(directory):
    variants = group_results(read_results(find_runs([directory]), None, None, pytest.fail))
    pooled = {
        variant.label: {game: len(runs) for game, runs in variant.runs_by_game.items()}
        for variant in variants
    }
    assert pooled == {"fast sticky=0.25": {"pong": 2, "breakout": 1}, "fast sticky=0": {"pong": 1}}


def test_csv_escapes_formulas(directory):
    rows = list(csv.DictReader(io.StringIO((directory / "scores.csv").read_text())))
    assert {row["run"] for row in rows} == {"<b>x</b>", "'=1+1", "not-sticky", "breakout"}
    assert all(float(row["mean"]) < 0 for row in rows if row["game"] == "pong")
    assert Image.open(directory / "curves.png").width > 600


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_html_is_self_contained_and_escaped(directory, tmp_path):
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    url = (directory / "page.html").as_uri()
    page = subprocess.run([*command, url], capture_output=True, text=True, timeout=120).stdout
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x</b>" not in page
    assert page.count('src="data:image/png') == page.count("src=") == 2 and "href=" not in page
    assert "Interquartile mean" in page and "Where the variants differ" in page


def test_read_results_ignores_stale_evaluation(directory, tmp_path):
    run = Path(shutil.copytree(directory / "=1+1", tmp_path / "run"))
    agent, rescored = qcade.resume(run, frames=800, quiet=True), []
    (result,) = read_results([run], 1, None, rescored.append)
    assert rescored == [run] and result.evaluation.trained_frames == agent.history.frames


def test_find_runs_rejects_empty_directory(tmp_path):
    with pytest.raises(FileError, match="holds none"):
        find_runs([tmp_path])


def test_aggregates_match_rliable():
    from rliable import library, metrics

    scores = np.random.default_rng(0).lognormal(size=(5, 8))
    np.random.seed(0)
    values, intervals = library.get_interval_estimates(
        {"": scores},
        lambda sample: np.array([metrics.aggregate_iqm(sample), metrics.aggregate_median(sample)]),
        reps=4_000,
    )
    for index, statistic in enumerate((statistics.compute_iqm, statistics.compute_median)):
        value, *interval = statistics.bootstrap_estimate(statistic, scores)
        assert value == pytest.approx(values[""][index])
        assert interval == pytest.approx(intervals[""][:, index], rel=0.03)


def test_report_replaces_file_only_with_force(directory, tmp_path):
    existing, new = tmp_path / "existing.csv", tmp_path / "new.csv"
    existing.write_text("original")
    command = ["report", str(directory), "-o", str(new), "-o", str(existing)]
    with pytest.raises(FileError, match="--force"):
        app(command)
    assert existing.read_text() == "original" and not new.exists()
    app([*command, "--force"])
    assert existing.read_text() == new.read_text() != "original"


def test_report_counts_duplicate_seed_once(directory, tmp_path, capsys):
    for name in "abc":
        shutil.copytree(directory / "breakout", tmp_path / name)
    (variant,) = group_results(read_results(find_runs([tmp_path]), None, None, pytest.fail))
    assert [run.name for run in variant.runs_by_game["breakout"]] == [str(tmp_path / "a")]
    app(["report", str(tmp_path), "-o", str(tmp_path / "page.html")])
    for text in (capsys.readouterr().err, (tmp_path / "page.html").read_text("utf-8")):
        assert text.count("count as one seed") == 2


def test_report_env_for_run_trained_from_function(directory, tmp_path):
    def make_cartpole():
        return gymnasium.make("CartPole-v1")

    train_small_run(tmp_path / "a", make_cartpole, frames=100)
    paths = [tmp_path / "a", directory / "breakout"]
    results = read_results(paths, 1, "gymnasium:CartPole-v1", lambda path: None)
    assert results[0].evaluation.mean >= 8 and results[1].evaluation.game == "breakout"

    train_small_run(tmp_path / "b", lambda: make_cartpole(), frames=100)
    with pytest.raises(qcade.ConfigError, match="ambiguous"):
        read_results(find_runs([tmp_path]), 1, "gymnasium:CartPole-v1", pytest.fail)


def test_atari5_score_is_reported_only_with_its_games(directory):
    template = read_results([directory / "breakout"], None, None, pytest.fail)[0]
    scores = dict(zip(ATARI5_WEIGHTS, [0.99, -0.5, 0.09, 0.99, 9.99], strict=True))
    results = [
        dataclasses.replace(
            template,
            config=replace(
                template.config, environment=replace(template.config.environment, game=game)
            ),
            evaluation=dataclasses.replace(template.evaluation, human_normalised=score),
        )
        for game, score in scores.items()
    ]
    expected = 10 ** (2 * 0.3820 + 0.3108 + 2 * 0.1241 + 3 * 0.0805) - 1
    row = next(csv.DictReader(render_csv(group_results(results)).decode().splitlines()))
    assert float(row["variant_atari5"]) == pytest.approx(expected / 100)
    assert f"<b>{expected:.0f}%</b>" in render_html(group_results(results)).decode()
    assert "Atari-5" not in render_html(group_results(results[1:])).decode()


def test_comparison_pairs_games_and_seeds():
    def make_variant(scores_by_game):
        def make_run(seed, score):
            return SimpleNamespace(
                config=SimpleNamespace(seed=seed),
                evaluation=SimpleNamespace(human_normalised=score),
            )

        runs = {
            game: [make_run(*pair) for pair in scores.items()]
            for game, scores in scores_by_game.items()
        }
        return SimpleNamespace(runs_by_game=runs)

    baseline = make_variant(
        {"pong": {0: 0.5, 1: 0.1}, "boxing": {0: 0.02, 1: 0.02}, "alien": {0: 1}}
    )
    variant = make_variant({"pong": {1: 0.8, 0: 4.0, 2: 9}, "boxing": {0: -3.0, 1: 0.0}})
    comparison = statistics.compare_variants(variant, baseline)
    assert comparison.ratios_by_game == pytest.approx({"pong": 8, "boxing": 0.5})
    assert (comparison.seeds, comparison.geometric_mean) == (2, pytest.approx((2, 2, 2)))
