"""The manual's examples run, its commands parse, and its links resolve."""

import itertools
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest
from toys import Catch, iterate_steps, make_trainer

import qcade
from qcade.agent.recipes.catalogue import RECIPES
from qcade.agent.recipes.recipe import Recipe
from qcade.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def find_pages(language=r"\w*"):
    return [pytest.param(page, id=page.name) for page in PAGES if find_code_blocks(page, language)]


@pytest.fixture
def small_budgets(monkeypatch, tmp_path):
    """The real functions with tiny budgets, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    budgets = {
        "train": {"frames": 1_000, "minutes": None},
        "resume": {"frames": 2_000, "minutes": None},
        "evaluate": {"episodes": 1},
        "sweep": {"frames": 200, "seeds": 1, "episodes": 1, "vary": None, "settings": {"envs": 1}},
        "record": {"seconds": 0.2},
    }
    for name, budget in budgets.items():

        def call_with_budget(*args, real=getattr(qcade, name), budget=budget, **options):  # noqa: B008
            return real(*args, **options | budget)

        monkeypatch.setattr(qcade, name, call_with_budget)


@pytest.mark.parametrize("page", find_pages("python"))
def test_python_examples_run_in_order(page, small_budgets):
    source = "\n".join(find_code_blocks(page, "python"))
    assert not re.search(r"^(from|import) (agent|viewer)\b", source, re.M)
    for line in find_commands(page):
        if line[0] == "export":  # The examples go on to open these files.
            app(line)
    exec(compile(source, str(page), "exec"), {})


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("qcade ")]


@pytest.mark.parametrize(
    "line", [line for page in PAGES for line in find_commands(page)], ids=" ".join
)
def test_shell_commands_parse_with_valid_settings(line):
    command, *_ = app.parse_args(line, exit_on_error=False)
    assert command.__name__.rstrip("_") == line[0]
    values = list(itertools.pairwise(line))
    recipe = RECIPES[dict(values).get("--recipe", "fast")].recipe
    recipe.with_settings(dict(value.split("=") for option, value in values if option == "--set"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


RECIPES_PAGE = (ROOT / "docs" / "recipes.md").read_text("utf-8")
EXTENSION_ROWS = re.findall(r"^\| [^|]+ \| `(\w+=[^`]+)` \|", RECIPES_PAGE, re.M)


@pytest.mark.parametrize("row", EXTENSION_ROWS)
def test_textbook_trains_with_each_extension(row):
    textbook = RECIPES["textbook"].recipe.with_settings(
        {"frame_size": 36, "hidden": 8, "warmup_frames": 10, "replay_size": 2_000}
    )
    recipe = textbook.with_settings(dict(pair.split("=") for pair in row.split()))
    assert recipe != textbook
    trainer = make_trainer(Catch, recipe, frames=5_000)
    with closing(iterate_steps(trainer)) as steps:
        while trainer.learner.update_count < 3 and trainer.progress < 1:
            next(steps)
    assert trainer.learner.metrics.read_summary(3).loss > 0


def test_recipes_page_names_every_recipe_and_setting():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", RECIPES_PAGE))))
    assert {*RECIPES, *Recipe.__struct_fields__} <= words
