"""What an environment's name means."""

import re
from functools import cache

MULTIPLAYER_ONLY = ("combat", "joust", "maze_craze", "warlords")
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
    """The id of the game that `name` is a spelling of, if any."""
    parts = ALE_ID.fullmatch(name)
    return _spellings().get(letters(parts["game"])) if parts else None


def family(env: str) -> str:
    """ "atari", "grid" or "gym", for a resolved name."""
    return "grid" if env.startswith("grid:") else "atari" if env in games() else "gym"


def letters(text: object) -> str:
    """What is left of a name without its case and punctuation."""
    return re.sub(r"[\W_]", "", str(text)).lower()


@cache
def _spellings() -> dict[str, str]:
    return {letters(game): game for game in games()}
