"""`qcade list`"""

import textwrap
from typing import Literal

from qcade.common.quantities import format_count, format_duration, format_score


def list_(what: Literal["games", "recipes", "models", "settings"], /) -> None:
    """Show the games, the recipes, the bundled agents, or what each setting means.

    Parameters
    ----------
    what
        What to show.
    """
    {
        "games": _print_games,
        "recipes": _print_recipes,
        "models": _print_models,
        "settings": _print_settings,
    }[what]()


def _print_games() -> None:
    from qcade.agent.environments.names import list_atari_games

    print("\n".join(list_atari_games()))


def _print_recipes() -> None:
    from msgspec.structs import asdict

    from qcade.agent.recipes.catalogue import RECIPES

    for name, entry in RECIPES.items():
        settings = " ".join(_format_assignment(*pair) for pair in asdict(entry.recipe).items())
        paragraphs = [f"Source: {entry.source}", f"Settings: {settings}"]
        paragraphs += [f"Departure: {departure}" for departure in entry.departures]
        print(f"{name}: {entry.summary}")
        for paragraph in paragraphs:
            print(textwrap.fill(paragraph, 100, initial_indent="  ", subsequent_indent="    "))
        print()
    print("Change a setting with --set KEY=VALUE. `qcade list settings` says what each one means.")


def _format_assignment(key: str, value: object) -> str:
    return f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}".lower()


def _print_settings() -> None:
    from qcade.agent.recipes.recipe import Recipe, describe_setting

    for name in Recipe.__struct_fields__:
        print(f"{name:24}{describe_setting(name)}")


def _print_models() -> None:
    from qcade.agent.inference.bundled import list_bundled_models
    from qcade.agent.runs.model_file import read_model_header

    for name, path in list_bundled_models().items():
        history = read_model_header(path).history
        assert history.score
        print(
            f"{name}: scores {format_score(history.score.mean)} "
            f"over {history.score.episodes} episodes; "
            f"recipe {history.recipe_name}, seed {history.seed}, "
            f"{format_count(history.frames)} frames in {format_duration(history.seconds)} "
            f"on {history.hardware}"
        )
