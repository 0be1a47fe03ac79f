"""Work out which environment a name in a scores file means."""

import difflib
import re
from collections.abc import Collection
from functools import cache

from laprl.envs.names import ALE_ID, atari_game, games, letters, minatar_game
from laprl.report.sheets import quoted


def game_id(name: str, referenced: Collection[str] = ()) -> str | None:
    """Return the id that `name` is a spelling of, or None if it cannot be an environment.

    `referenced` are the names in the user's file of references. No module is ever imported.
    """
    if known := known_game(name, referenced):
        return known
    # Any other Gymnasium id is the user's own environment, unless it is like a misspelt ALE one.
    if (parts := ALE_ID.fullmatch(name)) and parts["version"]:
        near = difflib.get_close_matches(letters(parts["game"]), map(letters, games()), cutoff=0.85)
        return None if near or parts["prefix"] or parts["kind"] else name
    if re.match(r"(PQN|L|F):SA?\b", name):  # One of the paper's methods, and no module:Name.
        return None
    return name if re.fullmatch(r"[\w.]+:\S+|(?!ALE/)\S+-v\d+", name, re.IGNORECASE) else None


def known_game(name: str, referenced: Collection[str] = ()) -> str | None:
    """Return the id of a built-in or referenced environment, or None for any other name."""
    if name in referenced:
        return name
    if grid := re.fullmatch(r"grid:(.+)", name, re.IGNORECASE):
        return f"grid:{grid[1]}"
    # A Gymnasium id comes first: Blackjack-v1 is not the cartridge.
    others = {game.lower(): game for game in (*_gymnasium_ids(), *referenced)}
    return others.get(name.lower()) or atari_game(name) or minatar_game(name)


def unknown_game(name: str, referenced: Collection[str]) -> str:
    """Word the refusal of `name`, with the nearest valid one."""
    keys = {letters(game): game for game in (*_gymnasium_ids(), *games(), *referenced)}
    bare = parts["game"] if (parts := ALE_ID.fullmatch(name)) else name
    [nearest] = difflib.get_close_matches(letters(bare), keys, n=1, cutoff=0)
    return (
        f"unknown game {quoted(name)}; the nearest is {keys[nearest]!r}. For an environment of "
        "your own, give its game,random,human in a file with --references"
    )


@cache
def _gymnasium_ids() -> list[str]:
    from gymnasium import registry

    return [name for name, spec in registry.items() if "ale_py" not in str(spec.entry_point)]
