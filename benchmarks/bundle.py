"""Score a finished run on episodes that it has never played, and put its model in models/.

python benchmarks/bundle.py RUN...

Run it on the machine that trained the run, whose defaults the recorded command relies on.
"""

from pathlib import Path

import cyclopts
from msgspec.structs import replace

import qcade
from qcade.agent.devices.hardware import choose_hardware
from qcade.agent.environments.factory import DEFAULT_STICKY
from qcade.agent.runs.config import Budget
from qcade.agent.runs.directory import RunDirectory, make_directory_name
from qcade.agent.runs.model_file import Score
from qcade.agent.runs.planning import plan_run

MODELS = Path(__file__).parents[1] / "models"
EPISODES = 100
# Runs are compared on seed 0, so these episodes don't influence which one is bundled.
SEED = 1000


def main(*runs: Path) -> None:
    for run in runs:
        agent = qcade.load(run)
        result = qcade.evaluate(agent, EPISODES, SEED)
        agent.history = replace(
            agent.history,
            command=_format_command(RunDirectory(run)),
            score=Score(result.mean, result.ci95, EPISODES, SEED),
        )
        agent.save(MODELS / f"{result.game}.safetensors")
        print(f"{agent.history.command}: {agent.history.score}", flush=True)


def _format_command(directory: RunDirectory) -> str:
    config = directory.read_config()
    game, last, sticky = config.environment.game, config.budget, config.environment.sticky
    # A run that was given a larger budget reached its end more than once.
    first, *later = [
        Budget(last.frames and end.frames, last.seconds and round(end.seconds))
        for end in directory.read_metrics()[:-1]
        if end.progress == 1
    ] + [last]
    default = plan_run(game, config.recipe_name, budget=first, hardware=choose_hardware())[0].recipe
    arguments = [f"qcade train {game} --recipe {config.recipe_name} --seed {config.seed}"]
    arguments += _format_budget_options(first) + (
        [f"--sticky {sticky:g}"] if sticky != DEFAULT_STICKY else []
    )
    arguments += [f"--set {change}" for change in config.recipe.list_differences(default)]
    for budget in later:
        arguments += [
            f"&& qcade resume runs/{make_directory_name(config.environment.title)}",
            *_format_budget_options(budget),
        ]
    return " ".join(arguments)


def _format_budget_options(budget: Budget) -> list[str]:
    frames = [f"--frames {budget.frames}"] if budget.frames else []
    return frames + ([f"--minutes {budget.seconds / 60:g}"] if budget.seconds else [])


if __name__ == "__main__":
    cyclopts.run(main)
