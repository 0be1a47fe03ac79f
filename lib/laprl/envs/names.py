"""What an environment's name means."""

import re
from functools import cache
from typing import Literal

Layout = Literal["auto", "channels_first", "channels_last", "flat"]
Distractors = Literal["none", "fast", "slow"]
MULTIPLAYER_ONLY = ("combat", "joust", "maze_craze", "warlords")
MINATAR = tuple(
    f"minatar:{game}" for game in ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
)
ALE_ID = re.compile(
    r"(?P<prefix>ALE/|atari[\W_]+)?(?P<game>[^:/]+?)"
    r"(?P<kind>NoFrameskip|Deterministic)?(?P<version>-v[045])?",
    re.IGNORECASE,
)
"""ALE has these three versions only: `Tennis-v1` and `mine:Tennis-v0` are somebody else's."""


@cache
def games() -> tuple[str, ...]:
    from ale_py.roms import get_all_rom_ids

    return tuple(game for game in get_all_rom_ids() if game not in MULTIPLAYER_ONLY)


def atari_game(name: str) -> str | None:
    """Return the id of the Atari game that `name` spells, or None."""
    parts = ALE_ID.fullmatch(name)
    return _spellings().get(letters(parts["game"])) if parts else None


def minatar_game(name: str) -> str | None:
    """Return the id of the MinAtar game that `name` spells, in our way or gymnax's, or None."""
    spelt = letters(name)
    turned = "minatar" + spelt.removesuffix("minatar") if spelt.endswith("minatar") else spelt
    return next((game for game in MINATAR if letters(game) == turned), None)


def family(env: str) -> str:
    """Say whether a resolved name is of the family "atari", "minatar", "grid" or "gym"."""
    if env in MINATAR:
        return "minatar"
    return "grid" if env.startswith("grid:") else "atari" if env in games() else "gym"


def letters(text: object) -> str:
    """Strip a name of its case and punctuation, so that its spellings compare equal."""
    return re.sub(r"[\W_]", "", str(text)).lower()


@cache
def _spellings() -> dict[str, str]:
    return {letters(game): game for game in games()}
