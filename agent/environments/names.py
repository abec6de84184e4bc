"""Atari games by any usual spelling."""

import re
from functools import cache
from typing import NamedTuple

from qcade.common.errors import EnvError

# These need two players, and loading one makes ALE exit the process.
TWO_PLAYER_GAMES = ("combat", "joust", "maze_craze", "warlords")

# A path, such as ./pong or pong/, doesn't match.
_ATARI_ID = re.compile(
    r"(?:ale_py:)?(?:ale/)?(?P<name>(?![.~])[^/\\]*?)(?P<ram>-ram)?"
    r"(?:noframeskip|deterministic)?(?:-v(?P<version>[045]))?"
)


class AtariName(NamedTuple):
    rom: str
    sticky: float | None
    """The sticky-action probability that a versioned id implies."""


@cache
def list_atari_games() -> tuple[str, ...]:
    from ale_py import roms

    return tuple(rom for rom in roms.get_all_rom_ids() if rom not in TWO_PLAYER_GAMES)


def normalize_name(name: str) -> str:
    """A name without its case, spaces and punctuation: `Ms. Pac-Man` is `mspacman`."""
    return re.sub(r"[\W_]", "", name.lower().replace("'s", "").replace("’s", ""))


def find_atari_game(user_input: str) -> AtariName | None:
    match = _ATARI_ID.fullmatch(user_input.strip().lower())
    roms = {normalize_name(rom): rom for rom in list_atari_games() + TWO_PLAYER_GAMES}
    roms |= {"montezumasrevenge": "montezuma_revenge", "upanddown": "up_n_down"}
    roms |= {"yarrevenge": "yars_revenge"}
    rom = roms.get(normalize_name(match["name"])) if match else None
    if match is None or rom is None:
        return None
    if rom in TWO_PLAYER_GAMES:
        raise EnvError(
            f"{rom} needs two players. `qcade list games` shows the single-player games."
        )
    if match["ram"]:
        raise EnvError(f"qcade learns from the screen, not from RAM. Use '{rom}'.")
    return AtariName(rom, {None: None, "4": 0.0}.get(match["version"], 0.25))
